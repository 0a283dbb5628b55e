// Plays 16-bit chunks back to back as they arrive, and keeps them.

import { RATE } from "./wav.js";

const LEAD_SECONDS = 0.06;
const PEAK_SAMPLES = 240;

export class Player {
  chunks = [];
  peaks = [];
  seconds = 0;
  isClosed = false;
  #context = new AudioContext({ sampleRate: RATE });
  #scheduled = [];
  #endsAt = 0;

  add(pcm) {
    this.chunks.push(pcm);
    const samples = Float32Array.from(pcm, (value) => value / 32768);
    for (let start = 0; start < samples.length; start += PEAK_SAMPLES) {
      this.peaks.push(Math.max(...samples.subarray(start, start + PEAK_SAMPLES).map(Math.abs)));
    }
    if (!this.isClosed) this.#schedule(samples);
    this.seconds += samples.length / RATE;
  }

  #schedule(samples) {
    const source = this.#context.createBufferSource();
    source.buffer = this.#context.createBuffer(1, samples.length, RATE);
    source.buffer.copyToChannel(samples, 0);
    source.connect(this.#context.destination);
    // On the sample grid, or the browser would interpolate at each join.
    const now = this.#context.currentTime;
    const at = this.#endsAt > now ? this.#endsAt : Math.ceil((now + LEAD_SECONDS) * RATE) / RATE;
    source.start(at);
    this.#scheduled.push({ at, from: this.seconds, to: this.seconds + source.buffer.duration });
    this.#endsAt = at + source.buffer.duration;
  }

  get position() {
    const now = this.#context.currentTime;
    const chunk = this.#scheduled.findLast(({ at }) => at <= now);
    return chunk ? Math.min(chunk.to, chunk.from + now - chunk.at) : 0;
  }

  get isPlaying() {
    return !this.isClosed && this.#context.currentTime < this.#endsAt;
  }

  /** Silence. Chunks that come later are still kept. */
  close() {
    if (!this.isClosed) this.#context.close();
    this.isClosed = true;
  }
}

// Bars that grow from the left, and squeeze together once they fill the canvas.

const PITCH = 5;
const WIDTH = 3;
const LEAST_PEAKS_PER_BAR = 4;

export function drawWaveform(canvas, peaks, playedShare) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.fillStyle = getComputedStyle(canvas).color;

  const bars = Math.floor(width / PITCH);
  const perBar = Math.max(LEAST_PEAKS_PER_BAR, peaks.length / bars);
  const loudest = peaks.reduce((most, peak) => Math.max(most, peak), 0.05);
  for (let bar = 0; bar < bars; bar++) {
    const start = bar * perBar;
    const size = Math.max(2, (height * Math.max(0, ...peaks.slice(start, start + perBar))) / loudest);
    pen.globalAlpha = start < playedShare * peaks.length ? 1 : 0.3;
    pen.beginPath();
    pen.roundRect(bar * PITCH, (height - size) / 2, WIDTH, size, WIDTH / 2);
    pen.fill();
  }
}

// The microphone, which is held only while it records.

const PROBLEMS = {
  NotAllowedError: "The browser does not let this page use the microphone. Allow it beside the address, or choose a clip.",
  NotFoundError: "There is no microphone. Choose a clip instead.",
};

/** Records until `signal` aborts. Resolves to the clip, or to null if the microphone had not opened by then. */
export async function record(signal, onStart) {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the microphone only over HTTPS or on localhost.");
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: true }).catch(({ name }) => {
    throw new Error(PROBLEMS[name] ?? "The microphone cannot be opened. Another program may be using it.");
  });
  try {
    if (signal.aborted) return null;
    const recorder = new MediaRecorder(microphone);
    signal.onabort = () => recorder.stop();
    recorder.start();
    onStart();
    return await new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
  } finally {
    for (const track of microphone.getTracks()) track.stop();
  }
}

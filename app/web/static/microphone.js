// Runs on the audio thread, and hands the microphone's sound on as 16-bit samples, a tenth of a second at a time.

registerProcessor(
  "microphone",
  class extends AudioWorkletProcessor {
    samples = [];

    process([[channel = []]]) {
      for (const value of channel) this.samples.push(Math.round(32767 * Math.max(-1, Math.min(1, value))));
      if (this.samples.length >= sampleRate / 10) this.port.postMessage(Int16Array.from(this.samples.splice(0)));
      return true;
    }
  },
);

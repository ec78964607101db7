// Has the browser decode and resample a sound. Only a page can: workers have no audio contexts.

/** A hidden tab may put off reading a header for as long as it is hidden. */
const HEADER_MS = 1000;

/**
 * By its header, or NaN where that does not say.
 * @param {Blob} file @returns {Promise<number>}
 */
export async function soundSeconds(file) {
  const address = URL.createObjectURL(file);
  const player = Object.assign(new Audio(), { preload: "metadata", src: address });
  await new Promise((resolve) => setTimeout((player.onloadedmetadata = player.onerror = resolve), HEADER_MS));
  const seconds = player.duration;
  player.removeAttribute("src");
  player.load();
  URL.revokeObjectURL(address);
  return Number.isFinite(seconds) ? seconds : NaN;
}

/**
 * Each channel's first `mostSamples`, as 32-bit floats.
 * @param {Blob} file @param {number} rate @param {number} mostSamples
 * @returns {Promise<ArrayBuffer[]>}
 */
export async function decodeSound(file, rate, mostSamples) {
  const sound = await new OfflineAudioContext(1, 1, rate).decodeAudioData(await file.arrayBuffer());
  return Array.from({ length: sound.numberOfChannels }, (_, channel) => sound.getChannelData(channel).slice(0, mostSamples).buffer);
}

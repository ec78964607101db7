// Has the browser decode and resample a sound. Only a page can: workers have no audio contexts.

/**
 * Each channel's first `mostSamples`, as 32-bit floats.
 * @param {Blob} file @param {number} rate @param {number} mostSamples
 * @returns {Promise<ArrayBuffer[]>}
 */
export async function decodeSound(file, rate, mostSamples) {
  const sound = await new OfflineAudioContext(1, 1, rate).decodeAudioData(await file.arrayBuffer());
  return Array.from({ length: sound.numberOfChannels }, (_, channel) => sound.getChannelData(channel).slice(0, mostSamples).buffer);
}

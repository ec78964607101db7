// Has the browser decode an image, for the evaluator's worker.

/** One canvas serves every image, since a new one's memory is freed only when it is collected. */
const canvas = new OffscreenCanvas(1, 1);

/**
 * On white where it is transparent, and with the file's own values: like Pillow and OpenCV, it
 * applies no colour profile. There are no pixels past `mostPixels`.
 * @param {Uint8Array<ArrayBuffer>} file @param {number} mostPixels
 * @returns {Promise<{height: number, width: number, rgba?: Uint8Array}>}
 */
export async function decodeImage(file, mostPixels) {
  const image = await createImageBitmap(new Blob([file]), { colorSpaceConversion: "none" });
  const { height, width } = image;
  try {
    if (height * width > mostPixels) return { height, width };
    Object.assign(canvas, { height, width });
    const context = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d", { willReadFrequently: true }));
    context.fillStyle = "white";
    context.fillRect(0, 0, width, height);
    context.drawImage(image, 0, 0);
    return { height, width, rgba: new Uint8Array(context.getImageData(0, 0, width, height).data.buffer) };
  } finally {
    image.close();
  }
}

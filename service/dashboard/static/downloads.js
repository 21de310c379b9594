// A finished job's files.

import { Api, PATIENCE } from "./api.js";
import { action, element } from "./dom.js";
import { jobName } from "./format.js";

/** The browser draws the PNG, since its fonts cover the scripts that its user writes in. */
async function asPng(svg) {
  const picture = element("img", { src: URL.createObjectURL(svg) });
  await picture.decode().finally(() => URL.revokeObjectURL(picture.src));
  const canvas = new OffscreenCanvas(2 * picture.naturalWidth, 2 * picture.naturalHeight);
  canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

export function offerDownloads(api, buttons, job) {
  const lasting = new Api(api.askForKey); // a download goes on when its page is left
  buttons.hidden = false;
  for (const button of buttons.children) {
    const { route, ending } = button.dataset;
    button.onclick = action(async () => {
      const content = await lasting.call(`jobs/${job.id}/${route}`, { as: "blob", seconds: PATIENCE.download });
      const href = URL.createObjectURL(ending.endsWith(".png") ? await asPng(content) : content);
      const download = `${jobName(job).replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 60)}-${ending}`;
      element("a", { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
  }
}

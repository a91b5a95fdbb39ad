// Attachments and artifacts. They are fetched by script, since a plain link could not carry the page's key.

import { build, byId } from "./dom.js";
import { toast } from "./notices.js";

const MOST = 20;

export class Files {
  chosen = [];

  constructor(link) {
    this.link = link;
    const [picker, form] = [byId("picker"), byId("composer")];
    const take = (event, files) => files.length && (event.preventDefault(), this.choose([...this.chosen, ...files]));
    byId("attach").onclick = () => picker.click();
    picker.onchange = (event) => (take(event, picker.files), (picker.value = ""));
    // Office programs put a picture of the copied text beside it.
    form.onpaste = (event) => {
      const copied = event.clipboardData;
      if (!(copied.getData("text/html") && copied.getData("text"))) take(event, copied.files);
    };
    form.ondragover = (event) => event.preventDefault();
    form.ondrop = (event) => void take(event, event.dataTransfer.files);
  }

  choose(files) {
    if (files.length > MOST) toast(`A message takes ${MOST} files.`, true);
    this.chosen = files.slice(0, MOST);
    const chips = this.chosen.map((file) => {
      const chip = build(["li", {}, ["button", { type: "button", "aria-label": `Remove ${file.name}` }, `${file.name} ×`]]);
      chip.onclick = () => this.choose(this.chosen.filter((each) => each !== file));
      return chip;
    });
    byId("attached").replaceChildren(...chips);
  }

  // The JSON that an action takes for them.
  async upload(files) {
    const artifacts = [];
    for (const file of files) artifacts.push(await (await this.link.post("upload", { name: file.name }, file)).json());
    return JSON.stringify(artifacts);
  }

  async save({ name, ...which }) {
    try {
      const href = await this.#address(which);
      Object.assign(document.createElement("a"), { href, download: name }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60000);
    } catch (error) {
      toast(error.message, true);
    }
  }

  showImages() {
    for (const image of document.querySelectorAll("img[data-image]:not([data-asked])")) {
      image.dataset.asked = "";
      image.onload = () => URL.revokeObjectURL(image.src);
      this.#address(JSON.parse(image.dataset.image)).then((src) => (image.src = src), () => (image.hidden = true));
    }
  }

  async #address(which) {
    return URL.createObjectURL(await (await this.link.post("download", which)).blob());
  }
}

// The name that marks and choices are saved under: always the one in the field, and by default no one else's.
import { h, kept } from "../dom.js";

let own = null; // this tab's, which another tab's typing does not change

/** Made once for a browser, so that two people who give no name do not replace each other's marks. */
function defaultName() {
  if (!kept.get("default-assessor")) {
    const [random] = crypto.getRandomValues(new Uint32Array(1));
    kept.set("default-assessor", `web-${random.toString(16).padStart(8, "0")}`);
  }
  return kept.get("default-assessor");
}

/** `name()` is what a save must use. `renamed` is called once a new name has been entered. */
export function assessorField(renamed) {
  own ??= kept.get("assessor") || defaultName();
  const name = () => input.value.trim() || input.placeholder;
  const onchange = () => {
    kept.set("assessor", input.value.trim() || null);
    input.value = own = name();
    renamed();
  };
  const onkeydown = (event) => ["Enter", "Escape"].includes(event.key) && !event.isComposing && input.blur();
  const input = h("input", { value: own, placeholder: defaultName(), maxlength: 1000, onchange, onkeydown });
  return { input, name };
}

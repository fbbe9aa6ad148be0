// Asks the device for a passkey, puts its answer in the form, and sends the form.
// The conversions are written out, since parseRequestOptionsFromJSON is missing from many phones.

const bytes = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const text = (buffer) =>
  btoa(String.fromCharCode(...new Uint8Array(buffer))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");

async function ask(ceremony, options) {
  options.challenge = bytes(options.challenge);
  for (const each of [options.user, ...(options.allowCredentials ?? []), ...(options.excludeCredentials ?? [])]) {
    if (each) each.id = bytes(each.id);
  }
  const credential = await navigator.credentials[ceremony]({ publicKey: options });
  const response = {};
  for (const name of ["clientDataJSON", "attestationObject", "authenticatorData", "signature", "userHandle"]) {
    if (credential.response[name]) response[name] = text(credential.response[name]);
  }
  return JSON.stringify({ id: credential.id, rawId: text(credential.rawId), type: credential.type, response });
}

document.addEventListener(
  "submit",
  async (event) => {
    const form = event.target;
    const ceremony = event.submitter?.dataset.passkey ?? form.dataset.passkey;
    if (!ceremony) return;
    event.preventDefault();
    const problem = form.querySelector("[data-failed]");
    const body = new URLSearchParams(new FormData(form));
    body.set("step", "options");
    form.setAttribute("aria-busy", "true");
    let answer = {};
    try {
      answer = await (await fetch(form.action, { method: "POST", body })).json();
      form.elements.proof.value = await ask(ceremony, answer.options);
      form.submit();
    } catch {
      problem.textContent = answer.error ?? problem.dataset.failed;
      problem.hidden = false;
      form.removeAttribute("aria-busy");
    }
  },
  { capture: true },
);

import { token } from "../api.js";
import { fill, h } from "../dom.js";
import { field, notice } from "../parts/blocks.js";
import { brand } from "../shell.js";

export function signInPage(reason, signIn) {
  const input = h("input", { type: "password", required: true, autocomplete: "off", spellcheck: "false" });
  const submit = (event) => {
    event.preventDefault();
    // As it comes from a terminal: perhaps wrapped, quoted, or still in its header or link.
    token.set(input.value.replace(/^.*(bearer\s|#token=)|[\s"']/gi, ""));
    signIn();
  };
  document.title = "Sign in · Turnwatch";
  fill(
    document.body,
    h(
      "main.sign-in",
      brand(),
      h(
        "form.card.stack",
        { onsubmit: submit },
        h("h1", "Sign in to the review console"),
        reason && notice("bad", reason),
        field("Token", input),
        h("button.primary", "Sign in"),
        h("p.muted", "Ask whoever runs Turnwatch for a token, or make one:"),
        h("div.code", "turnwatch token NAME --role reviewer"),
      ),
    ),
  );
  input.focus();
}

import type { ComponentChildren } from "preact";
import { credentials, signIn, signOut } from "../data/token.ts";
import { submitting } from "./controls.tsx";
import { Card, Notice } from "./layout.tsx";
import { NeedsDatabase } from "./states.tsx";

function TokenPrompt({ refusal }: { refusal?: string }) {
  const submit = submitting(({ token: typed = "" }) => {
    const token = typed.trim().replace(/^Bearer +/i, "");
    // `fetch` would throw on these, which would read as a server that is down.
    if (/^[\x20-\x7e]+$/.test(token)) signIn(token);
    else signOut("A token has only plain letters, digits and punctuation.");
  });
  return (
    <form class="token" onSubmit={submit}>
      <Card title="This data is private" note="Enter READ_TOKEN or ADMIN_TOKEN. It is kept until this tab closes.">
        <div class="actions">
          <input class="input" name="token" type="password" aria-label="Token" placeholder="Token" required />
          <button type="submit" class="button primary">
            Unlock
          </button>
        </div>
        <div role="alert">
          {refusal && (
            <Notice tone="bad" title="That token was not accepted.">
              {refusal}
            </Notice>
          )}
        </div>
      </Card>
    </form>
  );
}

/** Asks for a token before drawing its children, and again if the API refuses it. */
export function TokenGate({ children }: { children: ComponentChildren }) {
  const { token, refusal } = credentials.use();
  return <NeedsDatabase>{token ? children : <TokenPrompt refusal={refusal} />}</NeedsDatabase>;
}

import { useState } from "preact/hooks";

const COPY = "M9 9h11v11H9zM5 15H4V4h11v1";
const DONE = "m5 12 5 5 9-10";

export function Copy({ text }: { text: string }) {
  const [copied, setCopied] = useState<string | null>(null);
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(text);
    } catch {
      // A page that is not served over HTTPS has no clipboard.
      prompt("Copy this:", text);
    }
  }
  const label = copied === text ? "Copied" : "Copy";
  return (
    <button
      type="button"
      class="copy"
      aria-label={`${label} ${text}`}
      title={label}
      onClick={copy}
      onBlur={() => setCopied(null)}
    >
      <svg viewBox="0 0 24 24" aria-hidden="true">
        <path d={copied === text ? DONE : COPY} />
      </svg>
    </button>
  );
}

interface IdProps {
  of: string;
  href?: string;
  /** How many characters show at its start and at its end. */
  ends?: readonly [number, number];
}

/** Shown with its middle hidden. The whole is in the page, so it can be selected, copied and found. */
export function Id({ of, href, ends: [head, tail] = [6, 4] }: IdProps) {
  const text =
    of.length > head + tail + 6 ? (
      <>
        {of.slice(0, head)}
        <span class="cut">{of.slice(head, -tail)}</span>
        {of.slice(-tail)}
      </>
    ) : (
      of
    );
  return (
    <span class="id">
      <code title={of}>{href ? <a href={href}>{text}</a> : text}</code>
      <Copy text={of} />
    </span>
  );
}

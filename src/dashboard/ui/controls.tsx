import { useLayoutEffect, useRef } from "preact/hooks";

interface Tab {
  label: string;
  href: string;
  current: boolean;
}

/** Links, so that every tab has an address. */
export function Tabs({ label, tabs }: { label: string; tabs: readonly Tab[] }) {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(({ label, href, current }) => (
        <a key={href} href={href} aria-current={current ? "page" : undefined}>
          {label}
        </a>
      ))}
    </nav>
  );
}

interface ChoiceProps<Value extends string> {
  label: string;
  /** Each value's label. */
  options: Record<Value, string>;
  value: NoInfer<Value> | null;
  onChange(value: NoInfer<Value>): void;
}

/** A row of buttons, of which one is on. */
export function Choice<Value extends string>({ label, options, value, onChange }: ChoiceProps<Value>) {
  return (
    <fieldset class="choice" aria-label={label}>
      {(Object.keys(options) as Value[]).map((option) => (
        <button key={option} type="button" aria-pressed={option === value} onClick={() => onChange(option)}>
          {options[option]}
        </button>
      ))}
    </fieldset>
  );
}

/** A text filter that takes effect on Enter, or on leaving it. */
export function Filter({ label, value, onChange }: { label: string; value: string; onChange(value: string): void }) {
  const input = useRef<HTMLInputElement>(null);
  // Set only when it changes, so that a refresh of the page's data does not wipe what is being typed.
  useLayoutEffect(() => {
    if (input.current) input.current.value = value;
  }, [value]);
  return (
    <input
      class="input"
      type="search"
      aria-label={label}
      placeholder={label}
      ref={input}
      spellcheck={false}
      onChange={({ currentTarget }) => onChange(currentTarget.value.trim())}
    />
  );
}

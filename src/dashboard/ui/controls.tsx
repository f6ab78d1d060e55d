import { useLayoutEffect, useRef } from "preact/hooks";
import { setQuery, useRoute } from "../route.ts";

interface Tab {
  label: string;
  href: string;
  current: boolean;
}

/** Links, so that every tab has an address. */
export function Tabs({ label, tabs }: { label: string; tabs: readonly Tab[] }) {
  const bar = useRef<HTMLElement>(null);
  // On a narrow screen the bar scrolls, and the open tab may lie beyond its end.
  useLayoutEffect(() => {
    const open = bar.current?.querySelector<HTMLElement>("[aria-current]");
    if (open) bar.current?.scrollTo({ left: open.offsetLeft - (bar.current.clientWidth - open.offsetWidth) / 2 });
  }, [tabs.findIndex(({ current }) => current)]);
  return (
    <nav class="tabs" aria-label={label} ref={bar}>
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

const ARROWS: Record<string, number> = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

/** For a group of controls that is one stop for the Tab key, in which the arrow keys move. */
export function moveFocus(event: KeyboardEvent): void {
  const step = ARROWS[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  const controls = [...(event.currentTarget as HTMLElement).querySelectorAll<HTMLElement>("button, input")];
  controls[controls.indexOf(event.target as HTMLElement) + step]?.focus();
}

/** A row of buttons, of which one is on. */
export function Choice<Value extends string>({ label, options, value, onChange }: ChoiceProps<Value>) {
  const names = Object.keys(options) as Value[];
  const tabStop = names.find((name) => name === value) ?? names[0];
  return (
    <div class="choice" role="toolbar" aria-label={label} onKeyDown={moveFocus}>
      {names.map((name) => (
        <button
          key={name}
          type="button"
          aria-pressed={name === value}
          tabIndex={name === tabStop ? 0 : -1}
          onClick={() => name !== value && onChange(name)}
        >
          {options[name]}
        </button>
      ))}
    </div>
  );
}

/** The same choice as a menu, for many options. */
export function Select<Value extends string>({ label, options, value, onChange }: ChoiceProps<Value>) {
  return (
    <select
      class="input"
      aria-label={label}
      value={value ?? ""}
      onChange={({ currentTarget }) => onChange(currentTarget.value as Value)}
    >
      {(Object.keys(options) as Value[]).map((name) => (
        <option key={name} value={name}>
          {options[name]}
        </option>
      ))}
    </select>
  );
}

interface ChipProps {
  label: string;
  text: string;
  tabIndex?: number;
  onRemove(): void;
}

/** Something that narrows the view, and is taken off by a click. */
export function Chip({ label, text, tabIndex, onRemove }: ChipProps) {
  return (
    <button type="button" class="button chip" aria-label={label} title={label} tabIndex={tabIndex} onClick={onRemove}>
      <span>{text}</span> ×
    </button>
  );
}

/** A field for one parameter of the address. It takes effect on Enter, or on leaving it. */
export function Filter({ label, name }: { label: string; name: string }) {
  const value = useRoute().query.get(name) ?? "";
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
      onChange={({ currentTarget }) => setQuery({ [name]: currentTarget.value.trim() })}
    />
  );
}

/** A form's `onSubmit`, which is given the named fields' texts. */
export function submitting(handle: (fields: Record<string, string>, form: HTMLFormElement) => void) {
  return (event: SubmitEvent) => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    handle(Object.fromEntries(new FormData(form)) as Record<string, string>, form);
  };
}

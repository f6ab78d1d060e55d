import { useLayoutEffect, useState } from "preact/hooks";

/** A value that lives outside the components. Those that `use` it are drawn again when it changes. */
export function createStore<Value>(initial: Value) {
  let value = initial;
  const listeners = new Set<() => void>();

  function subscribe(listener: () => void): () => void {
    listeners.add(listener);
    return () => listeners.delete(listener);
  }

  return {
    subscribe,
    get: (): Value => value,
    set(next: Value): void {
      value = next;
      for (const listener of listeners) listener();
    },
    use(): Value {
      const [, show] = useState(() => value);
      useLayoutEffect(() => {
        const update = () => show(() => value);
        update();
        return subscribe(update);
      }, []);
      return value;
    },
  };
}

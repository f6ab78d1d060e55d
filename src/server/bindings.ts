import type { Env } from "../runtime/runtime.ts";

/** The same `env`, but `onUse` hears each time that one of these bindings is taken from it, and may throw. */
export function watchBindings(env: Env, names: readonly string[], onUse: (name: string) => void): Env {
  const properties = Object.getOwnPropertyDescriptors(env);
  for (const name of names) {
    // Not enumerable, so that going through the variables does not count as a use.
    properties[name] = {
      enumerable: false,
      get() {
        onUse(name);
        return env[name];
      },
    };
  }
  return Object.defineProperties({} as Env, properties);
}

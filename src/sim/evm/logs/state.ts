import { lastWhere } from "../sorted.ts";

type Version = { block: number; value: bigint };

/** Contracts' storage, which can be read at any block and wound back. */
export class State {
  readonly #contracts = new Map<string, Map<string, Version[]>>();
  /** The slot of every write, oldest first. */
  readonly #written: Version[][] = [];

  /** Undefined if nothing had been written there. */
  find(address: string, slot: string, block = Infinity): bigint | undefined {
    const versions = this.#contracts.get(address)?.get(slot) ?? [];
    return (block === Infinity ? versions.at(-1) : lastWhere(versions, (version) => version.block <= block))?.value;
  }

  read(address: string, slot: string, block?: number): bigint {
    return this.find(address, slot, block) ?? 0n;
  }

  write(address: string, slot: string, block: number, value: bigint): void {
    const slots = this.#contracts.get(address) ?? new Map<string, Version[]>();
    const versions = slots.get(slot) ?? [];
    if (versions.length === 0) this.#contracts.set(address, slots.set(slot, versions));
    versions.push({ block, value });
    this.#written.push(versions);
  }

  add(address: string, slot: string, block: number, amount: bigint): void {
    this.write(address, slot, block, this.read(address, slot) + amount);
  }

  addresses(): string[] {
    return [...this.#contracts.keys()];
  }

  slots(address: string): string[] {
    return [...(this.#contracts.get(address)?.keys() ?? [])];
  }

  dropAfter(block: number): void {
    while ((this.#written.at(-1)?.at(-1)?.block ?? -Infinity) > block) this.#written.pop()?.pop();
  }
}

import { useState } from "preact/hooks";
import { filterName, type Operator } from "../../../server/tables/filter-name.ts";
import { setQuery } from "../../route.ts";
import { Chip, Select, submitting } from "../../ui/controls.tsx";
import { type Condition, filterable, OPERATOR_LABELS, type TableSummary } from "./query.ts";

interface FiltersProps {
  table: TableSummary;
  conditions: readonly Condition[];
  /** The order that the reader has chosen. */
  order: string | null;
}

export function Filters({ table, conditions, order }: FiltersProps) {
  const served = filterable(table, conditions);
  const [picked, setColumn] = useState("");
  const [operator, setOperator] = useState<Operator>("eq");
  const column =
    table.columns.find(({ name }) => name === picked && served.has(name)) ??
    table.columns.find(({ name }) => served.has(name));
  if (!column) return null;

  const add = submitting(({ value = "" }, form) => {
    // A list is typed with spaces after its commas, and a number may be pasted with its thousands marked.
    const typed = operator === "in" ? value.replace(/\s*,\s*/g, ",") : value;
    const isGrouped = operator !== "in" && column.type !== "text" && /^\s*-?\d{1,3}(,\d{3})+(\.\d+)?\s*$/.test(typed);
    setQuery({ [filterName(column.name, operator)]: (isGrouped ? typed.replaceAll(",", "") : typed).trim() });
    (form.elements.namedItem("value") as HTMLInputElement).value = "";
  });
  return (
    <>
      <form class="actions filters" onSubmit={add}>
        <select
          class="input"
          aria-label="Column"
          value={column.name}
          onChange={({ currentTarget }) => setColumn(currentTarget.value)}
        >
          {table.columns.map(({ name }) => (
            <option key={name} value={name} disabled={!served.has(name)}>
              {served.has(name) ? name : `${name} (needs an index)`}
            </option>
          ))}
        </select>
        <Select label="Comparison" options={OPERATOR_LABELS} value={operator} onChange={setOperator} />
        <input
          class="input"
          name="value"
          aria-label="Value"
          placeholder={`Value, as ${column.type}`}
          spellcheck={false}
          autocomplete="off"
          required
        />
        <button type="submit" class="button">
          Filter
        </button>
      </form>
      {(conditions.length > 0 || order) && (
        <div class="actions">
          {conditions.map(({ parameter, column, operator, value }) => {
            const text = `${column} ${OPERATOR_LABELS[operator]} ${value}`;
            return (
              <Chip
                key={parameter}
                label={`Remove ${text}`}
                text={text}
                onRemove={() => setQuery({ [parameter]: null })}
              />
            );
          })}
          {order && (
            <Chip
              label="Remove the order"
              text={`by ${order.replace(/^-(.*)/, "$1, descending")}`}
              onRemove={() => setQuery({ order: null })}
            />
          )}
        </div>
      )}
    </>
  );
}

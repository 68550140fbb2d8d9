import { useState } from "preact/hooks";
import { useQuery } from "../api";
import { change } from "../view";
import { useSuggestions } from "./Suggestions";

/** An empty parameter would bring back the default, so grouping by nothing has a name. */
const nothing = "none";

export function groupColumns(by: string | undefined): string[] {
  return !by || by === nothing ? [] : by.split(",");
}

export function GroupBy({ by }: { by: string[] }) {
  const columns = useQuery("columns", {}).data?.columns ?? [];
  const [typed, setTyped] = useState("");
  const set = (names: string[]) => change({ by: names.join(",") || nothing });
  const offered = columns
    .filter((c) => c.group && !by.includes(c.name) && c.name.includes(typed.trim().toLowerCase()))
    .map((c) => ({ text: c.name, detail: c.doc }));
  const add = (name: string) => {
    setTyped("");
    suggestions.show(false);
    set([...by, name]);
  };
  const suggestions = useSuggestions("by-suggestions", offered, add);
  const addFirst = (event: Event) => {
    event.preventDefault();
    if (typed && offered[0]) add(offered[0].text);
  };
  return (
    <form class="field group-by" onSubmit={addFirst}>
      <label for="by">Group by</label>
      <div class="chips">
        {by.map((name) => (
          <button
            type="button"
            key={name}
            aria-label={`Remove ${name}`}
            onClick={() => set(by.filter((n) => n !== name))}
          >
            {name} ×
          </button>
        ))}
        <input
          {...suggestions.input}
          type="text"
          id="by"
          value={typed}
          placeholder="Add a column"
          onInput={(event) => {
            setTyped(event.currentTarget.value);
            suggestions.show(true);
          }}
          onClick={() => suggestions.show(true)}
          onKeyDown={suggestions.onKeyDown}
        />
      </div>
      {suggestions.list}
    </form>
  );
}

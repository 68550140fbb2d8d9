import { useState } from "preact/hooks";
import { useQuery } from "../api";
import { change } from "../view";
import { useSuggestions } from "./Suggestions";

/** An empty parameter would bring back the default, so grouping by nothing has a name. */
const nothing = "none";

const derivedName = /^\w+((\/\d+){1,2}|\[\d+\])$/;
const storedName = (name: string) => name.split(/[/[]/)[0];

export function groupColumns(by: string | undefined): string[] {
  return !by || by === nothing ? [] : by.split(",");
}

export function GroupBy({ by }: { by: string[] }) {
  const { columns = [], derived = [] } = useQuery("columns", {}).data ?? {};
  const [typed, setTyped] = useState("");
  const set = (names: string[]) => change({ by: names.join(",") || nothing });
  const wanted = typed.trim().toLowerCase();
  const offered = columns
    .flatMap((c) => [c, ...derived.filter((d) => storedName(d.name) === c.name)])
    .filter((c) => c.group && !by.includes(c.name) && c.name.includes(wanted))
    .map((c) => ({ text: c.name, detail: c.doc }));
  // Any length or place can be typed, and the API checks it.
  if (derivedName.test(wanted) && !by.includes(wanted) && offered[0]?.text !== wanted) {
    offered.unshift({
      text: wanted,
      detail: wanted.includes("/") ? "Addresses by this prefix length." : "This AS of the path.",
    });
  }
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

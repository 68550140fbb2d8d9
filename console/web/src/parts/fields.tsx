// Controls that each show and change one parameter of the URL.

import { useLayoutEffect, useState } from "preact/hooks";
import { change, type Params } from "../view";

export type Options = [value: string, label: string][];

interface Props {
  name: string;
  label: string;
  params: Params;
}

export function Choice({ name, label, params, options }: Props & { options: Options }) {
  const value = params[name] ?? "";
  const all: Options = options.some(([v]) => v === value) ? options : [...options, [value, value]];
  return (
    <label class="field">
      <span>{label}</span>
      <select name={name} value={value} onChange={(e) => change({ [name]: e.currentTarget.value })}>
        {all.map(([v, text]) => (
          <option key={v} value={v}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

/** `usual` is the state when the URL does not have the parameter. */
export function Toggle({ name, label, params, usual = false }: Props & { usual?: boolean }) {
  return (
    <label class="toggle">
      <input
        type="checkbox"
        name={name}
        checked={(params[name] ?? `${usual}`) === "true"}
        onChange={(e) => change({ [name]: e.currentTarget.checked === usual ? undefined : `${!usual}` })}
      />
      {label}
    </label>
  );
}

export function Segments({ name, label, params, options }: Props & { options: Options }) {
  return (
    <fieldset class="segments" aria-label={label}>
      {options.map(([v, text]) => (
        <button
          type="button"
          key={v}
          name={name}
          value={v}
          aria-pressed={params[name] === v}
          onClick={() => change({ [name]: v })}
        >
          {text}
        </button>
      ))}
    </fieldset>
  );
}

/** Text being typed. It starts again whenever the URL's value changes. */
export function useDraft(value: string): [string, (draft: string) => void] {
  const [draft, setDraft] = useState(value);
  useLayoutEffect(() => setDraft(value), [value]);
  return [draft, setDraft];
}

/** Takes effect on Enter, or when the focus leaves. */
export function Text({ name, label, params, placeholder }: Props & { placeholder?: string }) {
  const [draft, setDraft] = useDraft(params[name] ?? "");
  return (
    <label class="field">
      <span>{label}</span>
      <input
        type="text"
        name={name}
        value={draft}
        placeholder={placeholder}
        spellcheck={false}
        autocomplete="off"
        onInput={(e) => setDraft(e.currentTarget.value)}
        onChange={(e) => change({ [name]: e.currentTarget.value.trim() })}
      />
    </label>
  );
}

export function Counting({ params }: { params: Params }) {
  const options: Options = [
    ["auto", "Automatic"],
    ["entering", "Once, where it enters"],
    ["leaving", "Once, where it leaves"],
    ["in", "Into each router"],
    ["out", "Out of each router"],
    ["all", "Every sighting"],
  ];
  return <Choice name="count" label="Count traffic" params={params} options={options} />;
}

export function Limit({ params }: { params: Params }) {
  const options: Options = ["5", "10", "20", "50"].map((n) => [n, n]);
  return <Choice name="limit" label="Top" params={params} options={options} />;
}

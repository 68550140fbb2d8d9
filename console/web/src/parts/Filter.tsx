import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { apiURL, ask } from "../api";
import type { Completion, Failure } from "../types";
import { change, useView } from "../view";
import { useDraft } from "./fields";
import { useSuggestions } from "./Suggestions";

const typingPause = 120; // milliseconds

// The API counts places in code points, and the DOM in UTF-16 units.
const slice = (text: string, start: number, end?: number) => [...text].slice(start, end).join("");

/** Stored values are those of the end of the page's range. */
function useCompletion(text: string, cursor: number, wanted: boolean): { completion?: Completion; pending: boolean } {
  const at = useView().params.to;
  const url = apiURL("complete", { filter: text, cursor: `${[...text.slice(0, cursor)].length}`, at });
  const [answer, setAnswer] = useState<{ url: string; completion?: Completion }>();
  useEffect(() => {
    if (!wanted) return undefined;
    const request = new AbortController();
    const timer = setTimeout(async () => {
      const { data } = await ask<Completion>(url, request.signal);
      if (!request.signal.aborted) setAnswer({ url, completion: data });
    }, typingPause);
    return () => {
      clearTimeout(timer);
      request.abort();
    };
  }, [url, wanted]);
  return answer?.url === url ? { completion: answer.completion, pending: false } : { pending: true };
}

function Mistake({ text, failure }: { text: string; failure: Failure }) {
  const { start, end } = failure.span ?? { start: 0, end: 0 };
  const around = 40;
  return (
    <p class="mistake" id="filter-mistake">
      <code>
        {slice(text, Math.max(0, start - around), start)}
        <mark>{slice(text, start, Math.min(end, start + around)) || " "}</mark>
        {slice(text, end, end + around)}
      </code>
      {failure.message}
    </p>
  );
}

interface Props {
  value: string | undefined;
  failure: Failure | undefined;
  /** The URL's parameter, where that is not filter. */
  name?: string;
  label?: string;
  example?: string;
}

/** A filter that came in the URL is checked too, if it compares a list with "=". */
const mayHaveHint = /(path|communities|labels)\s*!?=/i;

const usualExample = "dst_as in (AS15169, 13335) and proto = tcp";

/** The filter's text box. `failure` is that of the query which used `value`. The key / moves the focus here. */
export function Filter({ value = "", failure, name = "filter", label = "Filter", example = usualExample }: Props) {
  const box = useRef<HTMLInputElement>(null);
  const [draft, setDraft] = useDraft(value);
  const [cursor, setCursor] = useState(0);
  const [inserted, setInserted] = useState<{ end: number }>();
  const [focused, setFocused] = useState(false);
  const { completion, pending } = useCompletion(draft, cursor, focused || mayHaveHint.test(draft));
  const insert = (text: string) => {
    if (!completion) return;
    const head = `${slice(draft, 0, completion.start)}${text} `;
    setDraft(head + slice(draft, completion.end).trimStart());
    setCursor(head.length);
    setInserted({ end: head.length });
  };
  // Tab waits only within a word that is being typed, so that it still leads through the page.
  const midWord = draft !== value && /\S/.test(draft[cursor - 1] ?? "");
  const suggestions = useSuggestions("filter-suggestions", completion?.suggestions ?? [], insert, pending && midWord);
  useLayoutEffect(() => {
    if (inserted) box.current?.setSelectionRange(inserted.end, inserted.end);
  }, [inserted]);
  useEffect(() => {
    const focus = (event: KeyboardEvent) => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      box.current?.focus();
    };
    addEventListener("keydown", focus);
    return () => removeEventListener("keydown", focus);
  }, []);

  const track = () => setCursor(box.current?.selectionStart ?? 0);
  const apply = (event: Event) => {
    event.preventDefault();
    suggestions.show(false);
    change({ [name]: box.current?.value.trim() });
  };
  // What is still being typed is no mistake yet.
  const behindCursor = (completion?.error?.span?.end ?? cursor) < cursor ? completion?.error : undefined;
  const mistake = draft === value && failure?.parameter === name ? failure : behindCursor;
  return (
    <form class="filter" onSubmit={apply} onFocusIn={() => setFocused(true)} onFocusOut={() => setFocused(false)}>
      <label class="field">
        <span>{label}</span>
        <input
          {...suggestions.input}
          type="text"
          name={name}
          class="mono"
          ref={box}
          value={draft}
          placeholder={example}
          aria-invalid={!!mistake}
          aria-describedby={mistake && "filter-mistake"}
          onInput={(event) => {
            setDraft(event.currentTarget.value);
            track();
            suggestions.show(true);
          }}
          onKeyDown={suggestions.onKeyDown}
          onKeyUp={track}
          onClick={track}
        />
      </label>
      <button type="submit" class={draft.trim() === value ? undefined : "primary"}>
        Apply
      </button>
      {suggestions.list}
      {mistake && <Mistake text={draft} failure={mistake} />}
      {completion?.hints.slice(0, 3).map(({ start, end, instead }) => (
        <p class="hint" key={start}>
          Did you mean{" "}
          <button
            type="button"
            class="mono"
            onClick={() => change({ [name]: (slice(draft, 0, start) + instead + slice(draft, end)).trim() })}
          >
            {instead}
          </button>
          ?
        </p>
      ))}
    </form>
  );
}

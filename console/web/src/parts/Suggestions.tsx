import { useEffect, useRef, useState } from "preact/hooks";

export interface Suggestion {
  text: string;
  detail: string;
}

/**
 * The list below a combobox. Arrows move in it, Enter or Tab takes the active entry, and Escape closes it.
 * Tab also takes a sole entry; if the entries are still `pending`, it waits for them.
 * `input` holds the attributes for the text box.
 */
export function useSuggestions(id: string, all: Suggestion[], take: (text: string) => void, pending = false) {
  const [open, setOpen] = useState(false);
  const [active, setActive] = useState<string>();
  const [tabbed, setTabbed] = useState(false);
  const activeElement = useRef<HTMLDivElement>(null);
  const shown = open ? all : [];
  const index = shown.findIndex((s) => s.text === active);
  useEffect(() => {
    if (index >= 0) activeElement.current?.scrollIntoView({ block: "nearest" });
  }, [index]);

  const choose = (text: string) => {
    setActive(undefined);
    take(text);
  };
  const show = (visible: boolean) => {
    setActive(undefined);
    setTabbed(false);
    setOpen(visible);
  };
  const sole = shown.length === 1 ? shown[0] : undefined;
  useEffect(() => {
    if (!tabbed || pending) return;
    setTabbed(false);
    if (sole) choose(sole.text);
  });
  const onKeyDown = (event: KeyboardEvent) => {
    const entry = shown[index];
    const tab = event.key === "Tab" && !event.shiftKey;
    if (event.key === "ArrowDown") {
      setOpen(true);
      setActive(all[(index + 1) % all.length]?.text);
    } else if (event.key === "ArrowUp") setActive(shown.at(Math.max(index, 0) - 1)?.text);
    else if (event.key === "Escape") show(false);
    else if (entry && (event.key === "Enter" || tab)) choose(entry.text);
    else if (tab && sole) choose(sole.text);
    else if (tab && open && pending && !tabbed) setTabbed(true);
    else return;
    event.preventDefault();
  };

  const list = (
    <div class="suggestions" id={id} role="listbox" tabIndex={-1} hidden={shown.length === 0}>
      {shown.map((s, i) => (
        <div
          key={s.text}
          id={`${id}-${i}`}
          role="option"
          tabIndex={-1}
          aria-selected={i === index}
          ref={i === index ? activeElement : undefined}
          onMouseDown={(event) => {
            event.preventDefault(); // keeps the focus in the text box
            choose(s.text);
          }}
        >
          <span class="mono">{s.text}</span>
          <span class="muted">{s.detail}</span>
        </div>
      ))}
    </div>
  );
  const input = {
    role: "combobox",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    "aria-controls": id,
    "aria-expanded": shown.length > 0,
    "aria-activedescendant": index >= 0 ? `${id}-${index}` : undefined,
    onFocus: () => show(true),
    onBlur: () => show(false),
  } as const;
  return { show, onKeyDown, input, list };
}

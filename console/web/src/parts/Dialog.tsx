import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Changes } from "../saved";

interface Props {
  title: string;
  /** The label of the button that submits. */
  action: string;
  changes: Changes;
  onSubmit: () => void;
  onClose: () => void;
  children: ComponentChildren;
}

export function Problem({ changes: { problem } }: { changes: Changes }) {
  if (!problem) return null;
  return (
    <p class="mistake" role="alert">
      {problem}
    </p>
  );
}

/** A form over the page, for as long as it is drawn. Escape closes it. */
export function Dialog({ title, action, changes, onSubmit, onClose, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const submit = (event: Event) => {
    event.preventDefault();
    onSubmit();
  };
  return (
    <dialog ref={dialog} class="card" aria-label={title} onClose={onClose}>
      <form class="stack" onSubmit={submit}>
        <h2>{title}</h2>
        {children}
        <Problem changes={changes} />
        <div class="actions">
          <button type="button" onClick={() => dialog.current?.close()}>
            Cancel
          </button>
          <button type="submit" class="primary" disabled={changes.busy}>
            {action}
          </button>
        </div>
      </form>
    </dialog>
  );
}

interface FieldProps<T> {
  name: string;
  label: string;
  value: T;
  onChange: (value: T) => void;
}

export function Name({ name, label, value, onChange }: FieldProps<string>) {
  return (
    <label class="field">
      <span>{label}</span>
      <input
        type="text"
        name={name}
        value={value}
        required
        maxLength={100}
        autocomplete="off"
        onInput={(e) => onChange(e.currentTarget.value)}
      />
    </label>
  );
}

export function Check({ name, label, value, onChange }: FieldProps<boolean>) {
  return (
    <label class="toggle">
      <input type="checkbox" name={name} checked={value} onChange={(e) => onChange(e.currentTarget.checked)} />
      {label}
    </label>
  );
}

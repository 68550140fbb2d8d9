// Renaming, sharing, copying and deleting a saved view or dashboard.

import { useState } from "preact/hooks";
import { remove, type Saved, save, useChanges } from "../saved";
import { Dialog, Name } from "./Dialog";
import { Sharing } from "./SaveView";

interface Props {
  view: Saved;
  hasPrivate: boolean;
  onCopied?: (copy: Saved) => void;
  onDeleted?: () => void;
}

type Action = "Rename or share" | "Copy" | "Delete";

function ActionDialog({ view: current, hasPrivate, action, onCopied, onDeleted, onClose }: Props & DialogProps) {
  const [view] = useState(current); // its version is that of what the user saw
  const isCopy = action === "Copy";
  const [name, setName] = useState(isCopy ? `Copy of ${view.name}`.slice(0, 100) : view.name);
  const [shared, setShared] = useState(isCopy ? !hasPrivate : view.shared);
  const changes = useChanges();
  const submit = () => {
    const target = isCopy ? { ...view, id: undefined, version: undefined } : view;
    changes.make(action === "Delete" ? remove(view) : save({ ...target, name, shared }), (saved) => {
      onClose();
      if (isCopy) onCopied?.(saved);
      if (action === "Delete") onDeleted?.();
    });
  };
  const title = `${action} “${view.name}”`;
  return (
    <Dialog title={title} action={action === "Delete" ? action : "Save"} {...{ changes, onClose }} onSubmit={submit}>
      {action === "Delete" ? (
        <p>{view.shared && "It is shared, so it goes for everyone. "}This cannot be undone.</p>
      ) : (
        <>
          <Name name="name" label="Name" value={name} onChange={setName} />
          {(isCopy || view.own) && <Sharing mayChoose={hasPrivate} shared={shared} onChange={setShared} />}
        </>
      )}
    </Dialog>
  );
}

interface DialogProps {
  action: Action;
  onClose: () => void;
}

export function ViewActions(props: Props) {
  const [action, setAction] = useState<Action>();
  const offered: Action[] = props.view.may_change ? ["Rename or share", "Copy", "Delete"] : ["Copy"];
  return (
    <div class="actions">
      {offered.map((a) => (
        <button type="button" key={a} value={a} class="quiet" onClick={() => setAction(a)}>
          {a}
        </button>
      ))}
      {action && <ActionDialog {...props} action={action} onClose={() => setAction(undefined)} />}
    </div>
  );
}

export function Audience({ view }: { view: Saved }) {
  if (view.declared) return <span class="badge muted">from the config</span>;
  if (!view.shared) return <span class="badge muted">private</span>;
  return <span class="badge good">shared{view.owner && ` by ${view.owner}`}</span>;
}

import type { ComponentChildren } from "preact";
import { type Query, refresh } from "../api";
import type { Figure } from "../format";
import type { Failure } from "../types";

interface CardProps {
  id: string;
  title: string;
  aside?: ComponentChildren;
  children: ComponentChildren;
}

export function Card({ id, title, aside, children }: CardProps) {
  return (
    <section class="card" id={id} aria-labelledby={`${id}-title`}>
      <header>
        <h2 id={`${id}-title`}>{title}</h2>
        <div class="aside">{aside}</div>
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="state empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function NoTraffic() {
  return (
    <Empty title="No flows match">
      Widen the time range, loosen the filter, or count every sighting. If nothing has arrived yet, send NetFlow, IPFIX
      or sFlow to Weir and look at the System page.
    </Empty>
  );
}

/** Tells a time that has no data from one in which nothing matched. */
export function Nothing({ total }: { total: Figure }) {
  if (total !== null) return <NoTraffic />;
  return (
    <Empty title="This traffic is unknown">
      No flows cover it in this range. Widen the time range, or see on the System page which exporters are sending.
    </Empty>
  );
}

export function Unknown({ because }: { because: string }) {
  return (
    <div class="state unknown">
      <strong>Unknown</strong>
      <p>Because {because}.</p>
    </div>
  );
}

function Failed({ failure }: { failure: Failure }) {
  if (failure.down) return <Unknown because={`${failure.down} is down`} />;
  return (
    <div class="state failed" role="alert">
      <strong>{failure.parameter ? `Check “${failure.parameter}”` : "That did not work"}</strong>
      <p>{failure.message}</p>
      {!failure.parameter && (
        <button type="button" onClick={refresh}>
          Try again
        </button>
      )}
    </div>
  );
}

interface LoadedProps<T> {
  query: Query<T>;
  children: (data: T) => ComponentChildren;
}

/** Shows a query's answer, or that it is loading or has failed. An outdated answer stays, dimmed, until the next. */
export function Loaded<T>({ query, children }: LoadedProps<T>) {
  if (query.failure) return <Failed failure={query.failure} />;
  return (
    <div class={query.refreshing ? "loaded refreshing" : "loaded"} aria-busy={query.loading}>
      {query.data ? (
        children(query.data)
      ) : (
        <div class="state" role="status">
          <span class="spinner" />
          <p>Loading. A shorter range answers sooner.</p>
        </div>
      )}
    </div>
  );
}

export function Notes({ notes }: { notes: string[] | undefined }) {
  return (
    <>
      {notes?.map((note) => (
        <p class="note" key={note}>
          {note}
        </p>
      ))}
    </>
  );
}

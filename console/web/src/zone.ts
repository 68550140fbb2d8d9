// The time zone that the console shows and reads times in. It is the URL's tz, or else UTC.

const day = 86400_000;
const clocks = new Map<string, Intl.DateTimeFormat | undefined>();

/** Swedish writes times as ISO 8601 does. There is no clock for a zone that the browser does not know. */
function clockOf(timeZone: string): Intl.DateTimeFormat | undefined {
  if (!clocks.has(timeZone)) {
    try {
      clocks.set(timeZone, new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" }));
    } catch {
      clocks.set(timeZone, undefined);
    }
  }
  return clocks.get(timeZone);
}

export function chosenZone(): string | undefined {
  return new URLSearchParams(location.search).get("tz") ?? undefined;
}

export function zone(): string {
  const name = chosenZone();
  return name && clockOf(name) ? name : "UTC";
}

/** A title for times, with their zone. */
export function zoned(title: string): string {
  return `${title} (${zone()})`;
}

/** The moment at which clocks in UTC read as the zone's do at another. Both are in milliseconds. */
export function wallClock(at: number, name = zone()): number {
  const text = name === "UTC" ? undefined : clockOf(name)?.format(at);
  return (text && Date.parse(`${text.replace(" ", "T")}Z`) + (at - Math.floor(at / 1000) * 1000)) || at;
}

/** The reverse of wallClock. */
export function fromWallClock(wall: number): number {
  const before = wall - (wallClock(wall - day) - (wall - day));
  const after = wall - (wallClock(wall + day) - (wall + day));
  return wallClock(before) !== wall && wallClock(after) === wall ? after : before;
}

/** The zone's date, some days from today. */
export function dateIn(days: number): string {
  return new Date(wallClock(Date.now()) + days * day).toISOString().slice(0, 10);
}

/** The first day of a month, some months from the zone's present one. */
export function monthIn(months: number): string {
  const now = new Date(wallClock(Date.now()));
  return new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() + months)).toISOString().slice(0, 10);
}

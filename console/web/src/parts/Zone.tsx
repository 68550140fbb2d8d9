import { change } from "../view";
import { chosenZone } from "../zone";

const own = Intl.DateTimeFormat().resolvedOptions().timeZone;
const zones = Intl.supportedValuesOf("timeZone");

/** Picks the time zone, and remembers it for the next visit that starts with no view in the URL. */
export function Zone() {
  const value = chosenZone() ?? "UTC";
  const pick = (name: string) => {
    const tz = name === "UTC" ? "" : name;
    localStorage.setItem("tz", tz);
    change({ tz });
  };
  return (
    <label class="field zone">
      <span>Time zone</span>
      <select name="tz" value={value} onChange={(e) => pick(e.currentTarget.value)}>
        {[...new Set(["UTC", own, value, ...zones])].map((name) => (
          <option key={name} value={name}>
            {name}
          </option>
        ))}
      </select>
    </label>
  );
}

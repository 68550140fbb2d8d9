import { createContext } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import type { Group } from "./types";

export type Theme = "light" | "dark";

export const CurrentTheme = createContext<Theme>("light");

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function chosen(): Theme {
  const saved = localStorage.getItem("theme");
  if (saved === "light" || saved === "dark") return saved;
  return prefersDark.matches ? "dark" : "light";
}

/** The theme follows the system until the user picks one. */
export function useTheme(): [Theme, () => void] {
  const [theme, setTheme] = useState(chosen);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
    const follow = () => setTheme(chosen());
    prefersDark.addEventListener("change", follow);
    return () => prefersDark.removeEventListener("change", follow);
  }, [theme]);
  const toggle = () => {
    localStorage.setItem("theme", theme === "dark" ? "light" : "dark");
    setTheme(chosen());
  };
  return [theme, toggle];
}

/** Colours for the canvas, which cannot read the style sheet. */
export const inks = {
  light: { text: "#1b2430", muted: "#5b6675", line: "#e3e7ed", surface: "#ffffff" },
  dark: { text: "#e4e9f0", muted: "#98a4b5", line: "#2a3442", surface: "#171d26" },
};

export type Ink = (typeof inks)[Theme];

const palette = [
  "#3b82e0",
  "#f08c3a",
  "#2fae8f",
  "#d9577a",
  "#8d6fdb",
  "#d9b530",
  "#41b5d6",
  "#7fb347",
  "#b5764f",
  "#d37fd0",
  "#4f62b8",
  "#c9483f",
];

const grey = "#98a2b0";

export function colour(index: number, group?: Group): string {
  return group?.other ? grey : (palette[index % palette.length] ?? grey);
}

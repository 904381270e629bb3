// Numbers and times, in the reader's locale and time zone.

const formatter = (options) => {
  const format = new Intl.DateTimeFormat(undefined, { hourCycle: "h23", ...options });
  return (seconds) => format.format(seconds * 1000);
};

/** It names the year only if that is another. */
function dateFormatter(options) {
  const date = { month: "short", day: "numeric", ...options };
  const [short, long] = [formatter(date), formatter({ ...date, year: "numeric" })];
  return (seconds) => (new Date(seconds * 1000).getFullYear() === new Date().getFullYear() ? short : long)(seconds);
}

export const clock = formatter({ timeStyle: "medium" });
export const day = dateFormatter({});
export const dayAndTime = dateFormatter({ hour: "2-digit", minute: "2-digit" });
export const fullTime = formatter({ dateStyle: "medium", timeStyle: "long" });

export const now = () => Date.now() / 1000;
export const isToday = (seconds) => new Date(seconds * 1000).toDateString() === new Date().toDateString();

export const count = (number) => (number ?? 0).toLocaleString();
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;
export const sum = (numbers) => numbers.reduce((total, number) => total + (number ?? 0), 0);

export const duration = (milliseconds) =>
  `${milliseconds.toLocaleString(undefined, { maximumSignificantDigits: 3 })} ms`;
export function timeSpan(seconds) {
  if (seconds >= 3600) return counted(seconds / 3600, "hour");
  return seconds % 60 ? counted(seconds, "second") : counted(seconds / 60, "minute");
}

export const shortDigest = (digest) => digest?.slice(0, 12);

/** The start and the end, as the part of a long command that matters is as often the last as the first. */
export function abridged(text, most) {
  const lines = text.split("\n").map((line) => line.trim());
  const characters = [...lines.filter(Boolean).join(" ↵ ")];
  if (characters.length > most) characters.splice(most / 2, characters.length - most, " … ");
  return characters.join("");
}

// The history of a tenant's policies, and what each release changed.

import { itemAddress, listAddress } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { abridged, counted, fullTime } from "../lib/format.js";
import {
  badge,
  drawnView,
  empty,
  facts,
  heading,
  joined,
  link,
  moment,
  releaseLink,
  table,
  tag,
} from "../parts/blocks.js";
import { diffListing } from "../parts/listings.js";

const PAGE_ROWS = 50;
const MOST_FILES = 4;

const live = () => badge("good", "live");

function titleOf({ message, restores, changes }) {
  if (message) return abridged(message, 200);
  return restores === undefined ? `${counted(changes.length, "file")} changed` : `Back to release ${restores}`;
}

function releaseRow(release, isLive) {
  const { number, time, user, restores, changes } = release;
  const files = changes.slice(0, MOST_FILES).map(({ file, change }) => [`${change} `, h("code", file)]);
  return h(
    "tr",
    h("td.verdict", h("span.strong", number), isLive && [" ", live()]),
    h(
      "td.what",
      h("a.whole-row", { href: itemAddress("releases", number) }, titleOf(release)),
      restores !== undefined && [" ", tag("rollback")],
      h("p.note", joined([...files, changes.length > MOST_FILES && `and ${changes.length - MOST_FILES} more`], ", ")),
    ),
    h("td.who", user),
    h("td.when", moment(time)),
  );
}

export const releasesView = ({ before }) =>
  drawnView("Releases", async (api) => {
    const { releases, next } = await api.json("releases", { before, limit: PAGE_ROWS });
    const body = h(
      "tbody",
      { id: "releases" },
      releases.map((release, index) => releaseRow(release, !before && index === 0)),
    );
    const pages = [
      before && link("#/releases", "Newest"),
      next && link(listAddress("releases", { before: next }), "Older"),
    ];
    return [
      heading(null, "Releases"),
      h(
        "div.card.flush",
        releases.length
          ? table("rows.releases", ["Release", "Change", "By", "Time"], body)
          : empty("No releases yet.", "Each ", h("code", "sandhost push FOLDER"), " makes one."),
        (before || next) && h("div.foot", pages),
      ),
    ];
  });

export function releaseView(number) {
  let release; // it never changes, so a refresh asks only which one is live
  return drawnView(`Release ${number}`, async (api) => {
    release ??= await api.json(`releases/${encodeURIComponent(number)}`);
    const [newest] = (await api.json("releases", { limit: 1 })).releases;
    const { time, user, message, restores, changes } = release;
    const isLive = newest.number === release.number;
    return [
      heading(link("#/releases", "Releases"), `Release ${release.number}`, isLive && live()),
      h(
        "section.card",
        message && h("p.prose.reason", message),
        facts({
          By: user,
          Time: moment(time, fullTime(time)),
          Restores: restores !== undefined && releaseLink(restores),
          "To go back": !isLive && h("code", `sandhost rollback ${release.number}`),
        }),
      ),
      changes.map(({ file, change, diff }) =>
        h(
          "section.card.flush",
          h("h2", h("code", file), tag(change)),
          diff ? diffListing(diff) : h("p.empty", "There is no difference to show. For a reader, secrets are masked."),
        ),
      ),
      !changes.length && h("div.card", empty("It changed no file.")),
    ];
  });
}

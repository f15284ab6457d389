// Colours and titles of contexts and clusters.

export const UNKNOWN = "unknown";
const PRESENCE_CONTEXTS = ["asleep", "out"]; // Decided in a home that has no label.
const HUES = [212, 28, 145, 285, 178, 48, 325, 90, 250, 12]; // Adjacent entries are far apart on the colour wheel.
const SHADES = [46, 68, 30, 58];

/** Return a CSS colour. Members of a group have similar hues and different lightness. */
export function getGroupColour(groupIndex, memberIndex) {
  const hue = HUES[groupIndex % HUES.length] + 17 * Math.floor(groupIndex / HUES.length) + 7 * memberIndex;
  return `hsl(${hue} 62% calc(${SHADES[memberIndex % SHADES.length]}% + var(--lightness)))`;
}

/**
 * Create the immutable colour assignment. `colourIndices` has the profile's permanent [name, index] pairs.
 * A cluster with no name is desaturated, and its colour depends only on its id.
 */
export function createPalette(contexts, colourIndices = contexts.map((name, index) => [name, index])) {
  const indices = new Map(contexts.length ? colourIndices : PRESENCE_CONTEXTS.map((name, index) => [name, index]));
  const getColour = (name) => {
    const index = indices.get(name);
    return index === undefined ? "var(--neutral)" : getGroupColour(index % HUES.length, Math.floor(index / HUES.length));
  };
  const getClusterColour = ({ context, id }) => (context === UNKNOWN ? `hsl(${(68 + 137 * id) % 360} 20% ${54 - 8 * (id % 2)}%)` : getColour(context));
  return Object.freeze({ contexts, indices, getColour, getClusterColour });
}

export const getClusterTitle = ({ context, id }) => (context === UNKNOWN ? `Cluster ${id}` : `${context} (cluster ${id})`);

// What a reviewer has chosen in this browser. Each choice is mirrored on <html>, for the styles.

export const CHOICES = {
  theme: { label: "Theme", options: { system: "As the system", light: "Light", dark: "Dark" } },
  blur: {
    label: "Blur text until clicked",
    options: { severe: "In severe categories", always: "Always", never: "Never" },
  },
  keys: { label: "Single-key shortcuts", options: { on: "On", off: "Off" } },
};

export const preference = (name) => document.documentElement.dataset[name];

export function prefer(name, value) {
  localStorage.setItem(`turnwatch.${name}`, value);
  document.documentElement.dataset[name] = value;
}

for (const [name, { options }] of Object.entries(CHOICES)) {
  document.documentElement.dataset[name] =
    localStorage.getItem(`turnwatch.${name}`) ?? Object.keys(options)[0];
}

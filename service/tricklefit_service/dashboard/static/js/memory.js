// What a view keeps while the user is elsewhere in this tab, also over a reload.

/** An object with these defaults, which stores each field as it is set. */
export function remembered(name, defaults) {
  const item = `tricklefit.${name}`;
  return new Proxy(
    { ...defaults, ...JSON.parse(sessionStorage.getItem(item)) },
    {
      set(fields, field, value) {
        fields[field] = value;
        sessionStorage.setItem(item, JSON.stringify(fields));
        return true;
      },
    },
  );
}

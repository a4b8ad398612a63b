// Web storage, which throws at the first touch in a browser that blocks site data. The pages work without it.

export function recall(store, key) {
  try {
    return window[store].getItem(key);
  } catch {
    return null;
  }
}

export function remember(store, key, value) {
  try {
    window[store].setItem(key, value);
  } catch {
    // The value then lasts only until the page is left.
  }
}

// A model is made before its file is sent. If the rows never arrive, it must not block its name.

import { get, modelPath, post, remove } from "../api.js";

// Outlives the tab, which may be closed during the upload.
const ITEM = "tricklefit.unfinished";

const isEmpty = ({ position, backlog }) => !position && !backlog;
const removeModel = ({ name, id }) => remove(modelPath(name), { query: { id } });

/** Takes the place of a model that an earlier upload left empty. */
export async function createModel(spec) {
  const left = JSON.parse(localStorage.getItem(ITEM));
  if (left?.name === spec.name) {
    const found = await get(modelPath(spec.name)).catch((error) =>
      error.status === 404 ? null : Promise.reject(error),
    );
    if (found?.id === left.id && isEmpty(found)) await removeModel(left);
  }
  const model = await post("v1/models", { json: spec });
  localStorage.setItem(ITEM, JSON.stringify({ name: model.name, id: model.id }));
  return model;
}

export const keepModel = () => localStorage.removeItem(ITEM);

/** After a failed upload. Gives a receipt if only the reply was lost, and otherwise removes the model if it can. */
export async function settleUpload({ name, id }) {
  try {
    const found = await get(modelPath(name));
    if (found.id === id && !isEmpty(found))
      return { accepted: found.accepted, position: found.position + found.backlog };
    await removeModel({ name, id });
    keepModel();
  } catch {
    // The next try removes it.
  }
}

// The history's texts in IndexedDB, each under a key of its own, so that two tabs never overwrite each other's.

const NAME = "onnx-workbench.history.v2";
const STORE = "outcomes";

const changes = new BroadcastChannel(NAME);
/** @type {IDBDatabase | undefined} */
let database;

/** @returns {Promise<IDBDatabase>} */
const open = () =>
  new Promise((resolve, reject) => {
    const request = indexedDB.open(NAME);
    request.onupgradeneeded = () => request.result.createObjectStore(STORE);
    request.onerror = () => reject(request.error);
    request.onsuccess = () => {
      // The user has cleared the site's data.
      request.result.onclose = request.result.onversionchange = () => (database = void request.result.close());
      resolve((database = request.result));
    };
  });

/**
 * Resolves once the transaction is through, since a full quota fails only then.
 * @template T @param {IDBTransactionMode} mode @param {(store: IDBObjectStore) => IDBRequest<T>} ask @returns {Promise<T>}
 */
async function transact(mode, ask) {
  const transaction = (database ?? (await open())).transaction(STORE, mode);
  const request = ask(transaction.objectStore(STORE));
  transaction.commit();
  return new Promise((resolve, reject) => {
    transaction.oncomplete = () => resolve(request.result);
    transaction.onabort = () => reject(transaction.error);
  });
}

export const keys = () => transact("readonly", (store) => store.getAllKeys());

/** @param {string} key */
export const read = (key) => transact("readonly", (store) => store.get(key));

/** @param {string} key @param {string | undefined} text None deletes it. */
export async function write(key, text) {
  await (text === undefined ? transact("readwrite", (store) => store.delete(key)) : transact("readwrite", (store) => store.put(text, key)));
  changes.postMessage(key);
}

/** @param {(key: string) => void} listener Told of each key that another tab writes. */
export function onChange(listener) {
  changes.onmessage = ({ data }) => listener(data);
}

//! Files from the pickers and the clipboard, and files and folders dropped anywhere on the window.

use js_sys::{Array, Function, Promise};
use lab::LocalFile;
use leptos::ev;
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;
use web_sys::{
    DataTransfer, DragEvent, FileList, FileSystemDirectoryEntry, FileSystemEntry, FileSystemFileEntry, HtmlInputElement,
};

use crate::host::browser::file_of;
use crate::state::Workbench;

/// A model with one data file for each tensor stays under this, and a whole home folder does not.
const FOLDER_ENTRIES: usize = 20_000;

/// Opens the picker from another button. A label could too, but the keyboard cannot reach one.
pub fn choose_files(_: ev::MouseEvent) {
    document().get_element_by_id("files").inspect(|input| input.unchecked_ref::<HtmlInputElement>().click());
}

#[component]
pub fn FileInput() -> impl IntoView {
    let workbench = Workbench::get();
    let chosen = move |event| chosen(&event).into_iter().for_each(|files| workbench.open_files(async { files }));
    view! {
        <input id="files" class="unseen" type="file" multiple data-testid="files" on:change=chosen />
        <label for="files" class="button">"Open files…"</label>
    }
}

/// They add to the examples, where a drop replaces them.
#[component]
pub fn ExampleInputs() -> impl IntoView {
    let workbench = Workbench::get();
    let add = move |event| chosen(&event).into_iter().for_each(|files| workbench.add_examples(files));
    let picker = |id: &'static str, label: &'static str, of_folders: bool| {
        let input = view! { <input id=id class="unseen" type="file" multiple data-testid=id on:change=add /> };
        (input.attr("webkitdirectory", of_folders), view! { <label for=id class="button">{label}</label> })
    };
    view! { <div class="row pickers">{picker("add-examples", "Add files…", false)}{picker("add-folder", "Add a folder…", true)}</div> }
}

fn chosen(event: &ev::Event) -> Option<Vec<LocalFile>> {
    let input: HtmlInputElement = event_target(event);
    let files = listed(input.files());
    // Or choosing the same file again would be no change.
    input.set_value("");
    Some(files).filter(|files| !files.is_empty())
}

fn listed(files: Option<FileList>) -> Vec<LocalFile> {
    let files = files.iter().flat_map(|files| (0..files.length()).filter_map(|at| files.get(at)));
    let in_folder = |file: &web_sys::File| js_sys::Reflect::get(file, &"webkitRelativePath".into()).ok()?.as_string();
    let path = |file: &web_sys::File| in_folder(file).filter(|path| !path.is_empty()).unwrap_or_else(|| file.name());
    files.map(|file| LocalFile { path: path(&file), file: file_of(file) }).collect()
}

/// Files that are pasted anywhere, and text that is pasted outside a field, join the examples.
pub fn accept_pastes(workbench: Workbench) {
    window_event_listener_untyped("paste", move |event| {
        let data = js_sys::Reflect::get(&event, &"clipboardData".into())
            .ok()
            .and_then(|data| data.dyn_into::<DataTransfer>().ok());
        let (Some(data), model_state) = (data, untrack(|| workbench.model_state())) else { return };
        let is_in_field = event_target::<web_sys::Element>(&event)
            .matches("input[type=text], input[type=password], input[type=search], textarea")
            .unwrap_or(false);
        let mut files = listed(data.files());
        let text = data.get_data("text/plain").unwrap_or_default();
        // A spreadsheet copies its cells as text and as an image.
        if !text.trim().is_empty() && (is_in_field || model_state.model().is_some_and(|model| model.reads_text())) {
            if !is_in_field {
                workbench.type_examples(format!("{}\n{text}", model_state.typed.get_untracked()).trim().into());
            }
        } else if !files.is_empty() {
            // Every screenshot is called image.png.
            let number = model_state.files.read_untracked().len() + 1;
            files
                .iter_mut()
                .filter(|file| file.path == "image.png")
                .for_each(|file| file.path = format!("pasted-{number}.png"));
            workbench.add_examples(files);
        }
    });
}

/// Returns whether files are being dragged over the window.
pub fn accept_drops(workbench: Workbench) -> RwSignal<bool> {
    let dragging = RwSignal::new(false);
    let of_files = |event: &DragEvent| event.data_transfer().filter(|data| data.types().includes(&"Files".into(), 0));
    window_event_listener(ev::dragover, move |event| {
        if of_files(&event).is_some() {
            event.prevent_default();
            dragging.set(true);
        }
    });
    window_event_listener(ev::dragleave, move |event| {
        dragging.set(dragging.get_untracked() && event.related_target().is_some())
    });
    window_event_listener(ev::drop, move |event| {
        dragging.set(false);
        if let Some(data) = of_files(&event) {
            event.prevent_default();
            workbench.open_files(dropped(&data));
        }
    });
    dragging
}

/// The browser empties `data` when the event ends, so its entries are taken at once.
fn dropped(data: &DataTransfer) -> impl Future<Output = Vec<LocalFile>> + use<> {
    let items = data.items();
    let mut pending: Vec<FileSystemEntry> =
        (0..items.length()).filter_map(|at| items.get(at)?.webkit_get_as_entry().ok()?).collect();
    let plain = (!pending.iter().any(FileSystemEntry::is_directory)).then(|| listed(data.files()));
    async move {
        if let Some(files) = plain {
            return files;
        }
        let mut files = Vec::new();
        while let Some(entry) = pending.pop().filter(|_| files.len() < FOLDER_ENTRIES) {
            if entry.is_file() {
                let file = entry.unchecked_ref::<FileSystemFileEntry>();
                let blob = called_back(|done, failed| file.file_with_callback_and_callback(done, failed)).await;
                files.extend(blob.map(|blob| LocalFile {
                    path: entry.full_path().trim_start_matches('/').into(),
                    file: file_of(blob),
                }));
            } else if !entry.name().starts_with('.') {
                pending.extend(children(entry.unchecked_ref()).await);
            }
        }
        files
    }
}

async fn children(folder: &FileSystemDirectoryEntry) -> Vec<FileSystemEntry> {
    let reader = folder.create_reader();
    let mut children = Vec::new();
    // Each call gives the next hundred or so.
    let next = || called_back(|done, failed| _ = reader.read_entries_with_callback_and_callback(done, failed));
    while let Some(batch) = next().await.map(|batch| Array::from(&batch)).filter(|batch| batch.length() > 0) {
        children.extend(batch.into_iter().map(JsCast::unchecked_into));
    }
    children
}

async fn called_back(call: impl Fn(&Function, &Function)) -> Option<JsValue> {
    JsFuture::from(Promise::new(&mut |done, failed| call(&done, &failed))).await.ok()
}

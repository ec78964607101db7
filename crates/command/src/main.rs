//! The library as `cli/core.mjs` sees it. Values cross as JSON, and what ends the command is thrown as a `Printed`.

fn main() {}

#[cfg(target_arch = "wasm32")]
mod node {
    use command::{Colours, Found, Invocation, cache};
    use serde::Serialize;
    use serde::de::DeserializeOwned;
    use wasm_bindgen::prelude::*;

    fn json(value: impl Serialize) -> String {
        serde_json::to_string(&value).expect("it is plain data")
    }

    fn read<T: DeserializeOwned>(json: &str) -> Result<T, JsError> {
        Ok(serde_json::from_str(json)?)
    }

    #[wasm_bindgen]
    extern "C" {
        pub type Disk;
        #[wasm_bindgen(method, js_name = find)]
        fn find_json(this: &Disk, path: &str) -> String;
        #[wasm_bindgen(method, js_name = list)]
        fn list_files(this: &Disk, folder: &str, deep: bool, most: usize) -> Vec<String>;
        #[wasm_bindgen(method, js_name = dataOf)]
        fn data_locations(this: &Disk, model: &str) -> Vec<String>;
        #[wasm_bindgen(method, js_name = text)]
        fn read_text(this: &Disk, path: &str) -> Option<String>;
        #[wasm_bindgen(method, js_name = gzipBytes)]
        fn gzipped_size(this: &Disk, path: &str) -> f64;
    }

    impl command::Disk for Disk {
        fn find(&self, path: &str) -> Option<Found> {
            serde_json::from_str(&self.find_json(path)).ok()
        }

        fn list(&self, folder: &str, deep: bool, most: usize) -> Vec<String> {
            self.list_files(folder, deep, most)
        }

        fn data_of(&self, model: &str) -> Vec<String> {
            self.data_locations(model)
        }

        fn text(&self, path: &str) -> Option<String> {
            self.read_text(path)
        }

        fn gzip_bytes(&self, path: &str) -> u64 {
            self.gzipped_size(path) as u64
        }
    }

    #[wasm_bindgen]
    pub struct Core(Invocation);

    #[wasm_bindgen]
    impl Core {
        #[wasm_bindgen(constructor)]
        pub fn new(arguments: Vec<String>, hub: Option<String>, stdout: bool, stderr: bool) -> Result<Self, String> {
            Invocation::read(&arguments, hub.as_deref(), Colours { stdout, stderr }).map(Self).map_err(json)
        }

        pub fn plan(&self) -> String {
            json(&self.0.plan)
        }

        #[wasm_bindgen(js_name = resolveFiles)]
        pub fn resolve_files(&self, disk: &Disk) -> Result<String, String> {
            self.0.resolve_files(disk).map(json).map_err(json)
        }

        pub fn conclude(&self, answers: &str) -> Result<String, JsError> {
            Ok(json(self.0.conclude(read(answers)?)))
        }

        #[wasm_bindgen(js_name = listCache)]
        pub fn list_cache(&self, folder: &str, files: &str, now_ms: f64) -> Result<String, JsError> {
            Ok(json(self.0.list_cache(folder, cache::entries(read(files)?), now_ms)))
        }
    }

    #[wasm_bindgen]
    pub fn evictions(files: &str) -> Result<Vec<String>, JsError> {
        Ok(cache::over_the_cap(&cache::entries(read(files)?)))
    }

    #[wasm_bindgen]
    pub fn visible(text: &str) -> String {
        command::visible(text)
    }
}

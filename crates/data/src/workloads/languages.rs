//! Whisper's languages. Its configs name one by its token, its code or its English name.

use super::WorkloadError;

const NAMES: &str = "en english, zh chinese, de german, es spanish, ru russian, ko korean, fr french, ja japanese, \
    pt portuguese, tr turkish, pl polish, ca catalan, nl dutch, ar arabic, sv swedish, it italian, \
    id indonesian, hi hindi, fi finnish, vi vietnamese, he hebrew, uk ukrainian, el greek, \
    ms malay, cs czech, ro romanian, da danish, hu hungarian, ta tamil, no norwegian, th thai, \
    ur urdu, hr croatian, bg bulgarian, lt lithuanian, la latin, mi maori, ml malayalam, cy welsh, \
    sk slovak, te telugu, fa persian, lv latvian, bn bengali, sr serbian, az azerbaijani, \
    sl slovenian, kn kannada, et estonian, mk macedonian, br breton, eu basque, is icelandic, \
    hy armenian, ne nepali, mn mongolian, bs bosnian, kk kazakh, sq albanian, sw swahili, \
    gl galician, mr marathi, pa punjabi, si sinhala, km khmer, sn shona, yo yoruba, so somali, \
    af afrikaans, oc occitan, ka georgian, be belarusian, tg tajik, sd sindhi, gu gujarati, \
    am amharic, yi yiddish, lo lao, uz uzbek, fo faroese, ht haitian creole, ps pashto, tk turkmen, \
    nn nynorsk, mt maltese, sa sanskrit, lb luxembourgish, my myanmar, bo tibetan, tl tagalog, \
    mg malagasy, as assamese, tt tatar, haw hawaiian, ln lingala, ha hausa, ba bashkir, \
    jw javanese, su sundanese, yue cantonese, my burmese, ca valencian, nl flemish, ht haitian, \
    lb letzeburgesch, ps pushto, pa panjabi, ro moldavian, ro moldovan, si sinhalese, es castilian, \
    zh mandarin";

/// The token of `wanted`, among those that the model has.
pub fn token(wanted: &str, languages: &[(String, i64)]) -> Result<i64, WorkloadError> {
    let name = wanted.trim_matches(['<', '|', '>']).to_lowercase();
    let by_name = NAMES.split(", ").find_map(|entry| Some(entry.split_once(' ').filter(|(_, own)| *own == name)?.0));
    // As in pt-BR.
    let code = by_name.or(name.split(['-', '_']).next()).unwrap_or_default();
    let found = languages.iter().find(|(own, _)| own == code).map(|&(_, token)| token);
    found.ok_or_else(|| match languages.is_empty() {
        true => WorkloadError::Setting("language", "the model's generation_config.json lists no languages"),
        false => WorkloadError::NoSuchLanguage(wanted.into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_language_is_known_by_any_of_its_names() {
        let languages = [("en".into(), 1), ("fr".into(), 2)];
        assert_eq!(["fr", "<|fr|>", "French", "fr-CA"].map(|name| token(name, &languages).ok()), [Some(2); 4]);
        assert!(token("klingon", &languages).unwrap_err().to_string().contains("\"klingon\""));
    }
}

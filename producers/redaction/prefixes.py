"""The prefixes that providers give their keys. A key is one of them, and then enough characters that are not words."""

_LETTERS, _WITH_DASHES, _WITH_DOTS, _BASE64 = "A-Za-z0-9", r"\w\-", r"\w.=\-", r"\w+/=\-"

_API_KEYS = (
    (_LETTERS, 20, "gsk_ xai- pplx- fw_ rpa_ sm_aat_ sm_pat_ sm_sat_ LTAI ntn_ pnu_ pul- ico- aio_ sbp_ rnd_ nfp_"),
    (_LETTERS, 30, "hf_ api_org_ r8_ npm_ dapi AKCp cmVmd EZAK EZTK fc- csk- CLOJARS_ rdme_ rubygems_ lin_api_ p8e-"),
    (_LETTERS, 30, "shpat_ shpca_ shppa_ shpss_ squ_ sqp_ sqa_ sntryu_ dop_v1_ doo_v1_ dor_v1_ bkua_ esecret_"),
    (_LETTERS, 60, "EAAA EAAB EAAC EAAG EAAM"),
    (_WITH_DASHES, 20, "lsv2_ tvly- nvapi- pcsk_ jina_ tgp_v1_ wandb_v1_ apify_api_ e2b_ llx- pypi-AgE dckr_pat_"),
    (
        _WITH_DASHES,
        20,
        "dckr_oat_ tskey- glsa_ PMAK- NRAK- NRII- NRAA- HRKU- figd_ sgp_ sq0atp- sq0csp- xkeysib- AVNS_",
    ),
    (_WITH_DASHES, 20, "sb_secret_ CCIPAT_ CFPAT- phx_ napi_ vcp_ cfut_ dnkey- duffel_live_ duffel_test_ FLWSECK"),
    (_WITH_DASHES, 20, "shippo_live_ shippo_test_ hvs. hvb. hvr. sha256~ fo1_ fio-u- tk-us- tfp_ pat-na1- pat-eu1-"),
    (_WITH_DASHES, 30, "vca_ vck_ vcr_ CCDB1_ flp_ RGAPI- APP_USR-"),
    (_WITH_DASHES, 43, "pa-"),
    (_WITH_DOTS, 20, "glpat- gldt- glrt- glptt- gloas- glcbt- glft- glimt- glsoat- glagent- glffct- GR1348941"),
    (_WITH_DOTS, 30, "pscale_tkn_ pscale_pw_ pscale_oauth_ dp.pt. dp.st. dp.sa. dp.ct. dt0c01. ATATT3 ATCTT3 ATBB"),
    (_WITH_DOTS, 60, "SG. sl. sk.eyJ"),
    (_BASE64, 30, "glc_ sntrys_ ops_eyJ eyJrIjoi fm1a_ fm1r_ fm2_"),
)
_OTHERS = (
    ("aws", _BASE64, 60, "ABSK bedrock-api-key-"),
    ("google", _WITH_DOTS, 20, "ya29. GOCSPX-"),
    ("google", _WITH_DASHES, 40, "1//0"),
    ("stripe", "A-Za-z0-9+/=", 20, "whsec_"),
)
PREFIXES = [
    (kind, prefix, alphabet, shortest)
    for kind, alphabet, shortest, prefixes in (*(("api-key", *row) for row in _API_KEYS), *_OTHERS)
    for prefix in prefixes.split()
]
"""The kind of marker, the prefix, the characters that follow it, and how many at the least."""

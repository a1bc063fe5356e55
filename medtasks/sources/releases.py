"""Where the sources' files are served, with their checksums where those are known."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

HUB = "https://huggingface.co"
_GITHUB = "https://raw.githubusercontent.com"
PHYSIONET = "https://physionet.org/files"


@dataclass(frozen=True)
class Download:
    """One file at an address."""

    name: str  # its path in the source's folder
    url: str
    checksum: str | None = None  # a SHA-256, or "md5:…"
    unpack_to: str | None = None  # for an archive, the sub-folder that takes its members; "" for the folder itself
    lists_checksums: bool = False  # it has a SHA-256 and a name on each line, for the files after it
    optional: bool = False  # only some tasks read it, so a refusal does not end the fetch

    @property
    def place(self) -> str:
        return str(urlsplit(self.url).hostname)


@dataclass(frozen=True)
class Hub:
    """The files of a data set on the Hugging Face hub, at one commit."""

    repository: str
    revision: str
    patterns: tuple[str, ...] = ("*",)

    @property
    def place(self) -> str:
        return f"{self.repository} on the Hugging Face hub"


@dataclass(frozen=True)
class Kaggle:
    """A data set on Kaggle or, for a user who has accepted its rules, a competition's files."""

    handle: str
    is_competition: bool = False

    @property
    def place(self) -> str:
        return f"{self.handle} on Kaggle"


Route = tuple[Download | Hub | Kaggle, ...]


def _under(address: str, checksums: Mapping[str, str | None], pattern: str = "{}") -> Route:
    """Return the files under one address. `pattern` makes each name of its key."""
    files = {pattern.format(key): checksum for key, checksum in checksums.items()}
    return tuple(Download(name, f"{address}/{name}", checksum) for name, checksum in files.items())


VQA_RAD = (
    Download(
        "VQA_RAD Dataset Public.json",
        "https://osf.io/download/6qdas/",
        "948b7156059b864cf72344fb10669233526b175c243e5a046d20d4201d297a95",
    ),
    # The server zips the folder on demand, so there is no fixed checksum.
    Download(
        "images.zip",
        "https://files.osf.io/v1/resources/89kps/providers/osfstorage/5b21453986d8510011c277bc/?zip=",
        unpack_to="VQA_RAD Image Folder",
    ),
)

MEDMNIST = Download(
    "breastmnist_224.npz",
    "https://zenodo.org/records/10519652/files/breastmnist_224.npz?download=1",
    "md5:b56378a6eefa9fed602bb16d192d4c8b",
)

_MED_MIM = f"{_GITHUB}/Xikai97/Med-MIM/c1cdc259e97cf524e89c8729655c3cd15e8d9ec3"
_MED_MIM_FILES = {
    "in_Temporal": "265b2538ee6169be9f51b1834b229cc2712b99e6cb00786940b411cbe5c2db0f",
    "in_Reasoning": "cb3369a051e4ee8d2a5818802161c063b34bc965225724167069d77dd555f4d5",
    "in_Comparison": "4ce9790ccacccbbafac72d4dab099a9d8bd0fd22ece3d03fc006d524e8f728eb",
    "in_Coreference": "4356ef0251f6c414828fee102eebdc4ec9d63442bf895f979d5f1722fb581756",
    "out_ODIR": "da253e35ad3e4b9bc296b08c582e430f29803975b66c9b52c48d7f7eae26b153",
    "out_RAD": "d3bd573b26a29052307391fd579b485fcda5f7efd51472f0cf9ee6342f719700",
}
_MED_MIM_TRAINING = {
    "inherent_Temporal": None,
    "inherent_Reasoning": None,
    "inherent_Comparison": "1eaef098e858a2cdd7cf7ecb9defcc8957ec3224146a2422e24fe48480332420",
    "inherent_Coreference": None,
    "Composed": None,
}
MED_MIM = (
    *_under(_MED_MIM, _MED_MIM_FILES, "Benchmark_Dataset/Med_MIM_benchmark_Held_{}.json"),
    *_under(_MED_MIM, _MED_MIM_TRAINING, "Instruction_Dataset/Med_MIM_train_{}.json"),
)

_SLAKE = f"{HUB}/datasets/BoKelvin/SLAKE/resolve/a9083ce6c34ac3ffb17671a605962924d8a8f9e9"
_SLAKE_FILES = {
    "test.json": "6be8f7b4c5a46cdbc713a5210a25b6ed5aa1fd1574c83cefb4f998131f17c2c3",
    "train.json": "7a9fb81f9d7bb145c3d7e9bc8d3b9016ba18b6539ea5031a53bae8fd3cd991c3",
    "validation.json": "32b016440b0c3be11056a78a18eeab46333268407fbb6e6b32f9f4c2debc50f6",
}
_SLAKE_IMAGES = Download(
    "imgs.zip", f"{_SLAKE}/imgs.zip", "44eb7d9214e1ac5b7946e237b669401866df9114fd9a3618c5a84fbffcded0b0", ""
)
SLAKE = (*_under(_SLAKE, _SLAKE_FILES), _SLAKE_IMAGES)

_PATH_VQA = f"{HUB}/datasets/flaviagiammarino/path-vqa/resolve/1685832883334b5bb5beaf4e4b333fdeecaa4ad9"
_PATH_VQA_FILES = {
    "test-00000-of-00003-e9adadb4799f44d3": "533175be08e87b9ccf2fc06e2f82e58bb2e9bf2299a4a138cf5311f1d26ac157",
    "test-00001-of-00003-7ea98873fc919813": "84bde926245c4b136de6ef48b197a0f3f177b3fbcb03b7f3cbfcfcb212f20c50",
    "test-00002-of-00003-1628308435019820": "ae676f41a7ddfc85be8503a731c719e1608da37ddc981de42a10dd2d55a8ee87",
    "train-00000-of-00007-f2d0e9ef9f022d38": None,
    "train-00001-of-00007-47d8e0220bf6c933": None,
    "train-00002-of-00007-7fb5037c4c5da7be": None,
    "train-00003-of-00007-74b9b7b81cc55f90": None,
    "train-00004-of-00007-77eea90af4a55dce": None,
    "train-00005-of-00007-5332ec423be520bd": None,
    "train-00006-of-00007-637a58c700b604af": None,
    "validation-00000-of-00003-90a5518d26493b67": None,
    "validation-00001-of-00003-cbfe947a3418595c": None,
    "validation-00002-of-00003-9ec816895bd3bc20": None,
}
PATH_VQA = _under(_PATH_VQA, _PATH_VQA_FILES, "data/{}.parquet")

_OPEN_I = "https://openi.nlm.nih.gov/imgs/collections"
IU_XRAY = tuple(
    Download(f"{name}.tgz", f"{_OPEN_I}/{name}.tgz", checksum, unpack_to=name)
    for name, checksum in {
        "NLMCXR_reports": "8fb6de7eec73d8c3665067ad4bb003ccd57f971ae316d2642e1627ac7268667a",
        "NLMCXR_png": "baf3abfe19ba5d58efe69002aed1e71aa2e6d5efb3238db9adcac210ad44bdf2",
    }.items()
)

_EEG = f"{PHYSIONET}/eegmmidb/1.0.0"
_IMAGINED_RUNS = [f"S{subject:03}/S{subject:03}R{run:02}.edf" for subject in range(1, 110) for run in range(4, 15, 2)]
EEGMMIDB = (
    Download("SHA256SUMS.txt", f"{_EEG}/SHA256SUMS.txt", lists_checksums=True),
    *_under(_EEG, dict.fromkeys(_IMAGINED_RUNS)),
)

# NIH's server has direct links for the images only, so the two tables come from a copy.
_NIH_TABLES = f"{HUB}/datasets/alkzar90/NIH-Chest-X-ray-dataset/resolve/36778e3b0e4f4b4fad31d1728d6190f3eda5b543/data"
_NIH_TABLE_FILES = {
    "Data_Entry_2017_v2020.csv": "dc1d2df67fdc1c5a7601d48699cda2b13dc2c4841488b4183dcf04884dbaca11",
    "test_list.txt": "38ca5ef7f756092946f57c1a59faca882ed589a1ab1f72590b45dc06c6d5e1cc",
}
_NIH_ARCHIVES = {  # each link's name and MD5
    "vfk49d74nhbxq3nqjg0900w5nvkorp5c": "fe8ed0a6961412fddcbb3603c11b3698",
    "i28rlmbvmfjbl8p2n3ril0pptcmcu9d1": "ab07a2d7cbe6f65ddd97b4ed7bde10bf",
    "f1t00wrtdk94satdfb9olcolqx20z2jp": "2301d03bde4c246388bad3876965d574",
    "0aowwzs5lhjrceb3qp67ahp0rd1l1etg": "9f1b7f5aae01b13f4bc8e2c44a4b8ef6",
    "v5e3goj22zr6h8tzualxfsqlqaygfbsn": "1861f3cd0ef7734df8104f2b0309023b",
    "asi7ikud9jwnkrnkj99jnpfkjdes7l6l": "456b53a8b351afd92a35bc41444c58c8",
    "jn1b4mw4n6lnh74ovmcjb8y48h8xj07n": "1075121ea20a137b87f290d6a4a5965e",
    "tvpxmn7qyrgl0w8wfh9kqfjskv6nmm1j": "b61f34cec3aa69f295fbb593cbd9d443",
    "upyy3ml7qdumlgk2rfcvlb9k6gvqq2pj": "442a3caa61ae9b64e61c561294d1e183",
    "l6nilvfa9cg3s28tqv1qc1olm3gnz54p": "09ec81c4c31e32858ad8cf965c494b74",
    "hhq8fkdgvcari67vfhs7ppg2w6ni4jze": "499aefc67207a5a97692424cf5dbeed5",
    "ioqwiy20ihqwyr8pf4c24eazhh281pbu": "dc9fda1757c2de0032b63347a7d2895c",
}
_NIH_IMAGES = tuple(
    Download(f"images_{number:03}.tar.gz", f"https://nihcc.box.com/shared/static/{link}.gz", f"md5:{md5}", "")
    for number, (link, md5) in enumerate(_NIH_ARCHIVES.items(), start=1)
)
NIH_CHESTXRAY14 = (*_under(_NIH_TABLES, _NIH_TABLE_FILES), *_NIH_IMAGES)

MIMIC_CXR_JPG = f"{PHYSIONET}/mimic-cxr-jpg/2.1.0"
MIMIC_CXR = (
    *_under(MIMIC_CXR_JPG, {f"mimic-cxr-2.0.0-{name}.csv.gz": None for name in ("split", "chexpert", "metadata")}),
    # The reports are another of PhysioNet's projects, with an agreement of their own.
    Download("mimic-cxr-reports.zip", f"{PHYSIONET}/mimic-cxr/2.1.0/mimic-cxr-reports.zip", None, "", optional=True),
)

PMC_VQA = Hub(
    "RadGenome/PMC-VQA", "b56ae594f794867893143b337b4118a835794647", ("test_2.csv", "train_2.csv", "images_2.zip")
)
OMNIMEDVQA = Hub("foreverbeliever/OmniMedVQA", "1ba51c28fc0773bdf7efb8396e5bcfd4227e22da", ("OmniMedVQA.zip",))
MEDXPERTQA = Hub("TsinghuaC3I/MedXpertQA", "7e7c465a68eb2b866926bfa59c8c9d17a8daba65", ("MM/*", "images.zip"))

MMMU_SUBJECTS = (
    "Basic_Medical_Science",
    "Clinical_Medicine",
    "Diagnostics_and_Laboratory_Medicine",
    "Pharmacy",
    "Public_Health",
)
MMMU = (
    Hub(
        "MMMU/MMMU",
        "98e6ac0cb9b7b2cd2c991b85a50762edc4aedc68",
        tuple(f"{subject}/{split}-*.parquet" for subject in MMMU_SUBJECTS for split in ("test", "dev")),
    ),
    *_under(
        f"{_GITHUB}/alibaba-damo-academy/MedEvalKit/9b12e3b34232a8779cc1275417bf4f72f03d28e0/utils/MMMU",
        {"answer.json": "45b639a937017d3d71f81f610df3a1471debe1887c5c1d24644fec1b33059d5c"},
    ),
)

BALANCED_TABLE = "vqa_rad_balanced_split_and_human_eval_inclusions.tsv"
VQA_RAD_BALANCED = _under(
    f"{_GITHUB}/Google-Health/google-health/e565815c3c038f4f9d9f2d40589d227bcb89638b/data_splits",
    {BALANCED_TABLE: "939c711466187782dca61c07de80ca301640be0a1ba1b7755361795f4362b2c4"},
)

REXRANK_TABLE = "ReXRank_IUXray_test.json"
REXRANK = _under(
    f"{_GITHUB}/rajpurkarlab/ReXrank/8152f99919e4b1b2241bf6d485c51f17e59e8559/data/iu_xray",
    {REXRANK_TABLE: "4d30a534525e3d92acacaef329ad35a2429b8853b45ef9003e3034b9c9db8464"},
)

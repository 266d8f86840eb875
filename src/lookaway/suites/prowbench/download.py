"""The published PROWBench dataset: episodes on the Hugging Face Hub, and the judges' protocol files on GitHub."""

from lookaway.datasets import DatasetGroup, DatasetSpec, GitHubFile

_REPOSITORY = "AlayaLab/PROWBench"
_GITHUB_COMMIT = "e01d0187a53b45a3a0eccc12f015e72815ea2ebd"


def _build_group(name: str, protocol_name: str, *, events: str, descriptions: str) -> DatasetGroup:
    """Return the group `name`. `events` and `descriptions` are the SHA-256 hashes of its two protocol files."""
    github_files = tuple(
        GitHubFile(
            repository=_REPOSITORY,
            commit=_GITHUB_COMMIT,
            path=f"eval/protocol/{protocol_name}/{file_name}",
            sha256=sha256,
        )
        for file_name, sha256 in {"events.json": events, "descriptions.json": descriptions}.items()
    )
    return DatasetGroup(name=name, directory=f"episodes/{name}", github_files=github_files)


DATASET = DatasetSpec(
    repository=_REPOSITORY,
    groups=(
        _build_group(
            "verified_first_frame",
            "verified_ff_40",
            events="c2ee09177435f2513692fa2b6f37c594aa0b2aaf16b8a97179d16dac7e19f89c",
            descriptions="0da6813205ac6732bbdffb326165f23761cf97d363e2a7b5985d4638302ca085",
        ),
        _build_group(
            "unverified_first_frame",
            "unverified_ff_90",
            events="cd0cb40b967ce984abf91e4332e96d4c090d5d022974504379e9927e83d6bea9",
            descriptions="405718de147bc5e57d2408c41baac9bc9081356d27713687acf94307b3b3a9cc",
        ),
        _build_group(
            "gunfight",
            "gunfight",
            events="7d8c049a41dde1a84438919b1b8917f0b406a1d773f2a24dc35547a541c69196",
            descriptions="4cb3aa994e65b5c0809cbdce9a9d7be699530187b33be588302acfe097eca962",
        ),
        _build_group(
            "long_video",
            "long_horizon",
            events="1139bf3beafd398eb17d0efc7b47c01b7efe8607dad1acc410c441f89d65f2c5",
            descriptions="1e4552effa9c5b0aff6673947ca9f9f5f56ee1413750662fba9fb1fc95d1f5fb",
        ),
        _build_group(
            "multi_view",
            "multi4",
            events="1da1631354d442ed1842ad9c33db52d76907783576db92d4f7f9036e1ad8fd1e",
            descriptions="5a7221ec6ea3ad1835e62d2c6785cdf9c1727c3acf96b8e7f7f0fb94ef312f0a",
        ),
    ),
)

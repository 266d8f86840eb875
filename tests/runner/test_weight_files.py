"""Locating, downloading and verifying the official profile's weights, against a loopback hub."""

import hashlib
import json
import shutil
import subprocess
from dataclasses import replace

import pytest
from support.hub import serve_hub

from lookaway import LookawayError
from lookaway.perception import model_registry
from lookaway.runner import ModelResources
from lookaway.runner.store import Store
from lookaway.runner.weight_files import StoredFileHashes, locate_network
from lookaway.weights import PackageExtra, read_hash_from_blob_name

# These tests load no network, so they run without PyTorch.
EMPTY_EXTRA = PackageExtra("models", ())
AESTHETIC_HEAD = replace(model_registry.AESTHETIC_HEAD, extra=EMPTY_EXTRA, sha256=hashlib.sha256(b"head").hexdigest())
PLAUSIBILITY = replace(model_registry.PLAUSIBILITY, extra=EMPTY_EXTRA)


def write_text_files(directory, texts_by_name):
    for name, text in texts_by_name.items():
        (path := directory / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    shards = {"a": "model-1.safetensors", "b": "model-2.safetensors"}
    model_files = {name: name for name in shards.values()}
    model_files |= {"config.json": "{}", "model.safetensors.index.json": json.dumps({"weight_map": shards})}
    write_text_files(tmp_path / "hub" / PLAUSIBILITY.relative_path, model_files)
    write_text_files(tmp_path / "hub", {AESTHETIC_HEAD.relative_path: "head", "other/huge.safetensors": "unused"})
    with serve_hub(tmp_path / "hub", monkeypatch, tmp_path / "cache") as server:
        yield server


def test_missing_extra_error_has_the_install_command():
    network = replace(model_registry.AMT, extra=replace(model_registry.NONCOMMERCIAL_EXTRA, modules=("absent_module",)))
    with pytest.raises(LookawayError, match=r"`noncommercial` extra: run `.*torch>=.* && .* --no-deps pyiqa"):
        ModelResources().fetch_resources(network)


def test_hashes_stored_by_an_earlier_release_are_read(isolated_store):
    write_text_files(isolated_store, {"v1/ab/abc.json": '{"sha256":["0123"]}'})
    assert Store().get("abc", StoredFileHashes).sha256 == ["0123"]


def test_weights_are_downloaded_once_and_recorded_in_provenance(hub):
    (first_resources := ModelResources()).fetch_resources(AESTHETIC_HEAD, PLAUSIBILITY)
    assert not any("huge" in path for path in hub.requested_paths)
    hub.requested_paths.clear()
    (second_resources := ModelResources()).fetch_resources(AESTHETIC_HEAD, PLAUSIBILITY)
    assert not hub.requested_paths and not first_resources.blockers
    assert first_resources.provenance == second_resources.provenance
    assert first_resources.provenance["weights"][AESTHETIC_HEAD.name] == hashlib.sha256(b"head").hexdigest()


@pytest.mark.long
def test_weights_root_is_verified_against_the_hub_and_the_printed_command_completes_it(hub, tmp_path):
    weights_root = shutil.copytree(hub.directory, tmp_path / "my weights")
    shard = weights_root / PLAUSIBILITY.relative_path / "model-2.safetensors"
    shard.unlink()
    with pytest.raises(LookawayError, match=r"model-2\.safetensors is missing") as error:
        ModelResources(weights_root=weights_root).fetch_resources(PLAUSIBILITY)
    subprocess.run(str(error.value).split("`")[1], shell=True, check=True, capture_output=True)
    ModelResources(weights_root=weights_root).fetch_resources(PLAUSIBILITY)
    hub.requested_paths.clear()
    ModelResources(weights_root=weights_root).fetch_resources(PLAUSIBILITY)
    assert not hub.requested_paths

    shard.write_text("model-3.safetensors")
    with pytest.raises(LookawayError, match="is not the protocol's"):
        ModelResources(weights_root=weights_root).fetch_resources(PLAUSIBILITY)
    (resources := ModelResources(weights_root=weights_root, allow_unknown_weights=True)).fetch_resources(PLAUSIBILITY)
    assert resources.blockers == ["the weights given as plausibility reward model are not known to be the protocol's"]


def test_settings_file_changes_the_cache_key_but_not_the_provenance(hub):
    (original_resources := ModelResources(weights_root=hub.directory)).fetch_resources(PLAUSIBILITY)
    (hub.directory / PLAUSIBILITY.relative_path / "video_preprocessor_config.json").write_text('{"fps": 4}')
    (changed_resources := ModelResources(weights_root=hub.directory)).fetch_resources(PLAUSIBILITY)
    assert changed_resources[PLAUSIBILITY].identity() != original_resources[PLAUSIBILITY].identity()
    assert changed_resources.provenance == original_resources.provenance


def test_megasam_without_unidepth_is_reported_as_missing(tmp_path):
    network, directory = model_registry.MEGASAM.network, tmp_path / "megasam"
    write_text_files(directory, dict.fromkeys(network.other_files, ""))
    with pytest.raises(LookawayError, match=r"huggingface/.*safetensors is missing"):
        locate_network(network, tmp_path)
    write_text_files(directory, {"huggingface/hub/model.safetensors": ""})
    assert locate_network(network, tmp_path) == directory


def test_megasam_download_skips_unused_files_and_is_verified_offline(hub):
    unidepth = "huggingface/hub/models--lpiccinelli--unidepth-v2-vitl14"
    weight_files = ["megasam_final.pth", "depth_anything_vitl14.pth", f"{unidepth}/snapshots/1d0d/model.safetensors"]
    used_files = [*weight_files, f"{unidepth}/snapshots/1d0d/config.json"]
    unused_files = [f"{unidepth}/blobs/1395", "torch_hub_checkpoints/metric_depth_vit_large_800k.pth"]
    write_text_files(hub.directory / "megasam", {name: name for name in used_files + unused_files})
    weight_hashes = frozenset(hashlib.sha256(name.encode()).hexdigest() for name in weight_files)
    network = replace(model_registry.MEGASAM.network, extra=EMPTY_EXTRA, weight_hashes=weight_hashes)
    ModelResources().fetch_resources(network)
    assert sorted(hub.downloaded_files) == sorted(f"megasam/{name}" for name in used_files)
    hub.requested_paths.clear()
    ModelResources().fetch_resources(network)
    ModelResources(weights_root=hub.directory).fetch_resources(network)
    (hub.directory / "megasam/megasam_final.pth").write_text("other weights")
    with pytest.raises(LookawayError, match=r"is not the protocol's.*--exclude"):
        ModelResources(weights_root=hub.directory).fetch_resources(network)
    assert not hub.requested_paths


def test_cached_file_hash_is_its_blob_name_not_the_shared_xet_name(tmp_path):
    sha256, xet_hash = "a" * 64, "b" * 64
    (shared_blob := tmp_path / "blobs/bb" / xet_hash).parent.mkdir(parents=True)
    shared_blob.write_text("weights")
    (blob := tmp_path / "models--a--b/blobs" / sha256).parent.mkdir(parents=True)
    blob.symlink_to(shared_blob)
    (weight_file := tmp_path / "model.safetensors").symlink_to(blob)
    (link_to_shared_blob := tmp_path / "linked.safetensors").symlink_to(shared_blob)
    assert read_hash_from_blob_name(weight_file) == sha256
    assert read_hash_from_blob_name(link_to_shared_blob) is None and read_hash_from_blob_name(shared_blob) is None

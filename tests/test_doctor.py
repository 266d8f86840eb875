import json
from dataclasses import replace

import pytest
from support.dataset import run_cli

import lookaway
from lookaway.api import doctor
from lookaway.weights import MODELS_EXTRA


def test_doctor_reports_installed_requirements_and_install_commands_for_missing_requirements(tmp_path, monkeypatch):
    absent_extra = replace(MODELS_EXTRA, modules=("absent_module",))
    monkeypatch.setattr(doctor, "MODELS_EXTRA", absent_extra)
    monkeypatch.setattr(doctor, "_FEATURES_BY_EXTRA", {absent_extra: "networks"})
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    (tmp_path / "amt").mkdir()
    (tmp_path / "amt/amt-s.pth").touch()
    checks = {check.name: check for check in lookaway.doctor("prowbench", weights_root=tmp_path)}
    assert checks["AMT-S"].ok and checks["openai key"].ok and "sk-secret" not in str(checks) and "HPSv3" not in checks
    sam3_check = checks["SAM 3"]
    assert sam3_check.required and not sam3_check.ok and f"--local-dir {tmp_path}/sam3" in sam3_check.detail
    assert "'transformers>=" in checks["models extra"].detail and "nvcc" in checks["vipe"].detail
    assert checks["renderer"].ok or "libegl1" in checks["renderer"].detail


@pytest.mark.long
def test_doctor_command_fails_only_if_a_suite_is_named(tmp_path):
    general_result = run_cli("doctor", "--weights-root", tmp_path, "--json")
    suite_result = run_cli("doctor", "harnesseval", "--weights-root", tmp_path)
    assert (general_result.returncode, suite_result.returncode) == (0, 1)
    assert "--program megasam=" in suite_result.stdout
    assert {"store", "renderer", "GPU", "vipe"} <= {check["name"] for check in json.loads(general_result.stdout)}


def test_library_that_fails_to_import_is_a_failed_check():
    def import_broken_library():
        raise OSError("libcudart.so: cannot open")

    check = doctor._run_check("GPU", "speed", import_broken_library)
    assert not check.ok and "OSError: libcudart.so" in check.detail

#!/usr/bin/env bash
# Installs vLLM, the CPU plugin and a small model into PREFIX.
set -euo pipefail

model=HuggingFaceTB/SmolLM2-135M-Instruct
revision=12fd25f77366fa6b3b4b768ec3050bf629380bac

prefix=$(realpath -m "${1:?usage: install.sh PREFIX}")
cd "$(dirname "$0")"

install_packages() {
	[[ -x $prefix/bin/pip ]] || python3 -m venv "$prefix"
	"$prefix/bin/pip" install --quiet "$(grep '^uv==' requirements.lock)"

	# Beside the environment, uv links its downloads into place instead of copying them.
	export UV_CACHE_DIR=$prefix/downloads VIRTUAL_ENV=$prefix
	"$prefix/bin/uv" pip sync --quiet requirements.lock
	"$prefix/bin/uv" pip install --quiet --no-deps .
	rm -rf "$UV_CACHE_DIR"
}

download_model() {
	local cache=$prefix/huggingface/hub
	HF_HOME=$prefix/huggingface "$prefix/bin/hf" download --quiet "$model" \
		--revision "$revision" --cache-dir "$cache" \
		--include '*.json' --include '*.safetensors' >/dev/null

	# Offline, the model's bare name means whatever the cache knows as main.
	local refs=$cache/models--${model/\//--}/refs
	mkdir -p "$refs"
	printf %s "$revision" >"$refs/main"
}

mkdir -p "$prefix"
exec 9>"$prefix/install.lock"
flock 9

# A virtual environment cannot be moved, so its path is an input too.
inputs=$(cat - install.sh launcher.sh pyproject.toml requirements.lock plugin/*/*.py <<<"$prefix" | sha256sum)
stamp=$prefix/installed
[[ -f $stamp && $(<"$stamp") == "$inputs" ]] && exit

echo "Installing vLLM and $model into $prefix" >&2
rm -f "$stamp"
install_packages
download_model
install -m 755 launcher.sh "$prefix/bin/vllm-on-cpu"
echo "$inputs" >"$stamp"

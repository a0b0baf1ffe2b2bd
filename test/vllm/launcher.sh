#!/bin/sh
# The vllm command, set up to run offline on the CPU. Installed as PREFIX/bin/vllm-on-cpu.
set -eu

prefix=$(dirname "$(dirname "$(readlink -f "$0")")")

# The tests put a simulated NVML on this path, which vLLM would take for CUDA.
unset LD_LIBRARY_PATH

export HF_HOME="$prefix/huggingface" HF_HUB_CACHE="$prefix/huggingface/hub" HF_HUB_OFFLINE=1
export VLLM_CACHE_ROOT="$prefix/cache" VLLM_CONFIG_ROOT="$prefix/config"
export VLLM_NO_USAGE_STATS=1 VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo

# Forking spares the engine process a second import of vLLM and PyTorch.
export VLLM_WORKER_MULTIPROC_METHOD="${VLLM_WORKER_MULTIPROC_METHOD:-fork}"
# On a busy machine, threads that spin on each other are slower than one.
export OMP_NUM_THREADS="${OMP_NUM_THREADS:-1}"

# Given no address, vLLM would listen on every interface.
case " $* " in
*" --host"* | *" --uds"*) ;;
" serve "*) set -- "$@" --host=127.0.0.1 ;;
esac

exec "$prefix/bin/vllm" "$@"

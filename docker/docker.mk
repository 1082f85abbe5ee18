# Included by the Makefile at the top of the checkout. docs/container.md describes the targets.
ENGINE ?= docker
IMAGE ?= plumbench
DOCKER_CACHE ?= $(HOME)/.cache/plumbench-docker
GPUS ?= $(shell nvidia-smi --list-gpus >/dev/null 2>&1 && echo --gpus=all)
IMAGE_EXTRAS := medical onnx openai ray transformers

.PHONY: docker docker-image lock

docker-image:
	$(ENGINE) build --file docker/Dockerfile --tag $(IMAGE) --build-arg IMAGE=$(IMAGE) $(BUILD_FLAGS) .

# The folder is made here, because the engine would make it as root. Tokens are passed by name, never by value.
docker: docker-image
	mkdir -p "$(DOCKER_CACHE)"
	$(ENGINE) run --rm --init $(GPUS) --user "$$(id -u):$$(id -g)" \
		--volume "$(CURDIR):/work" --volume "$(DOCKER_CACHE):/cache" \
		--env HF_TOKEN --env OPENAI_API_KEY \
		--env PLUMBENCH_IMAGE="$(IMAGE) $$($(ENGINE) image inspect --format '{{.Id}}' $(IMAGE))" \
		$(RUN_FLAGS) $(IMAGE) $(ARGS)

lock:
	uv pip compile pyproject.toml docker/build-requirements.in $(addprefix --extra=,$(IMAGE_EXTRAS)) \
		--python-version=3.12 --python-platform=x86_64-manylinux_2_36 --only-binary=:all: --generate-hashes \
		--custom-compile-command="make lock" --output-file=docker/requirements.lock --quiet $(LOCK_FLAGS)

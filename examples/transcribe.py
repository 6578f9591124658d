"""Compiles Whisper, from a waveform to tokens in one graph, and compares its text."""

import argparse
import sys
from pathlib import Path

import ch2o
import ch2o_runtime

import numpy as np
import scipy.io.wavfile
import scipy.signal
import transformers


def read_audio(path, rate):
    """One channel of floats between -1 and 1, at the given rate."""
    own_rate, samples = scipy.io.wavfile.read(path)
    if samples.dtype.kind != "f":
        limits = np.iinfo(samples.dtype)
        samples = np.interp(samples, [limits.min, limits.max + 1], [-1, 1])
    return scipy.signal.resample_poly(samples.reshape(len(samples), -1).mean(1), rate, own_rate)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", type=Path, help="a WAV file of speech, of at most 30 seconds")
    parser.add_argument("--model", default="openai/whisper-tiny", help="a name, or a folder")
    parser.add_argument("--language", help="such as en; by default the graph detects it")
    parser.add_argument("-o", "--output", default="out/whisper.onnx")
    options = parser.parse_args()

    processor = transformers.AutoProcessor.from_pretrained(options.model)
    extract = processor.feature_extractor
    try:
        audio = read_audio(options.audio, extract.sampling_rate)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {options.audio}: {error}")
    if len(audio) > extract.n_samples:
        parser.error(f"{options.audio} is longer than {extract.chunk_length} seconds")

    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(options.model)

    def transcribe(audio):
        inputs = extract(audio, sampling_rate=extract.sampling_rate, return_tensors="pt")
        return model.generate(inputs.input_features, language=options.language, task="transcribe")

    audio = audio.astype(np.float32)
    graph = ch2o.compile_model(transcribe, [audio])
    ch2o.save(graph, options.output)
    print(f"Compiled the features and generate into {options.output}\n")

    tokens = ch2o_runtime.load(options.output)(audio)[0].tolist()
    same = tokens == transcribe(audio)[0].tolist()
    print(processor.decode(tokens, skip_special_tokens=True))
    print(f"\n{len(tokens)} tokens, {'' if same else 'NOT '}the same as PyTorch's")
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())

// Runs registered kernels as a script says. Its lines are:
//   input NAME FILE DIMS...    output NAME FILE DIMS...    attribute NAME TEXT NUMBERS...    run KERNEL -
#include <fstream>
#include <iterator>
#include <sstream>

#include "stand_in.h"

using paddle::framework::ExecutionContext;
using paddle::framework::Tensor;

static void load(Tensor& tensor, const std::string& path) {
  std::vector<char> bytes(tensor.numel() * sizeof(float));
  std::ifstream(path, std::ios::binary).read(bytes.data(), bytes.size());
  xpu_memcpy(tensor.mutable_data<float>({}), bytes.data(), bytes.size(), XPU_HOST_TO_DEVICE);
}

static void save(const Tensor& tensor, const std::string& path) {
  std::vector<char> bytes(tensor.numel() * sizeof(float));
  xpu_memcpy(bytes.data(), tensor.data<float>(), bytes.size(), XPU_DEVICE_TO_HOST);
  std::ofstream(path, std::ios::binary).write(bytes.data(), bytes.size());
}

int main(int, char** arguments) {
  ExecutionContext context;
  std::map<std::string, std::string> output_paths;
  std::ifstream script(arguments[1]);
  for (std::string line, verb, name, text; std::getline(script, line);) {
    std::istringstream words(line);
    words >> verb >> name >> text;
    const std::vector<int> numbers{std::istream_iterator<int>(words), std::istream_iterator<int>()};
    const Tensor shaped{{numbers.begin(), numbers.end()}, nullptr};
    if (verb == "attribute") context.attributes[name] = {text, numbers};
    if (verb == "input") load(context.inputs[name] = shaped, text);
    if (verb == "output") context.outputs[name] = shaped, output_paths[name] = text;
    if (verb == "run") {
      paddle::framework::kernels().at(name)->Compute(context);
      for (const auto& output : context.outputs) save(output.second, output_paths[output.first]);
      context.outputs.clear();
    }
  }
}

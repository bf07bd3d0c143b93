#include "sandbox/archive/archive.h"

int main(int argc, char **argv) {
    return archive_main(argc, argv);
}

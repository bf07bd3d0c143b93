#include "sandbox/browser/browser.h"

int main(void) {
    return shell_main(browser_serve);
}

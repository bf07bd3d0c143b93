project(
  'capgate',
  'c',
  version: '1.0.0',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu17', 'warning_level=2', 'werror=true', 'optimization=2', 'debug=false', 'b_pie=true'],
)

fs = import('fs')
cc = meson.get_compiler('c')
embed = find_program('scripts/embed')

# Sources are found by place. scripts/build reconfigures when this list changes.
tree = run_command('scripts/list-files', check: true).stdout().strip().split('\n')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-Wshadow',
  '-Wvla',
  '-Wformat=2',
  '-Wmissing-prototypes',
  '-Wstrict-prototypes',
  '-Wno-format-nonliteral',
  '-Wno-missing-field-initializers',
  '-fstack-protector-strong',
  '-fstack-clash-protection',
  '-ffunction-sections',
  '-fdata-sections',
  cc.get_supported_arguments('-fcf-protection', '-mbranch-protection=standard'),
  get_option('optimization') == '0' ? [] : ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2'],
  language: 'c',
)
# A new warning of a compiler later than those that CI uses must not stop a user's build.
if cc.version().version_compare(cc.get_id() == 'gcc' ? '>=13' : '>=15')
  add_project_arguments('-Wno-error', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections', language: 'c')

sanitize = []
if get_option('sanitize') or get_option('fuzz')
  sanitize = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all', '-fno-omit-frame-pointer']
endif
if get_option('fuzz')
  sanitize += ['-fsanitize=fuzzer-no-link', '-D__SANITIZE_ADDRESS__']
endif

# For what is never shipped. The default linker takes five times as long.
test_link_args = [sanitize, cc.first_supported_link_argument('-fuse-ld=gold', '-fuse-ld=lld')]

# Debian 12 has no llhttp library, but its package node-llhttp has the C sources.
llhttp = dependency('libllhttp', required: false, include_type: 'system')
if not llhttp.found()
  llhttp_headers = include_directories('/usr/share/include/llhttp', is_system: true)
  llhttp = declare_dependency(
    include_directories: llhttp_headers,
    link_with: static_library(
      'llhttp',
      ['/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c'],
      c_args: [sanitize, '-w'],
      include_directories: llhttp_headers,
    ),
  )
endif

outside = {
  'm': cc.find_library('m'),
  'llhttp': llhttp,
  'threads': dependency('threads'),
}
foreach name : [
  'expat',
  'gnutls',
  'libarchive',
  'libcrypto',
  'libcurl',
  'libevent_core',
  'libidn2',
  'libmicrohttpd',
  'libmnl',
  'libnftables',
  'libpcre2-8',
  'libpq',
  'libseccomp',
  'libsodium',
  'libssl',
  'libutf8proc',
  'yaml-0.1',
  'zlib',
]
  outside += {name: dependency(name, include_type: 'system')}
endforeach

# One static library for each folder: the libraries above it that it links, and those from outside.
layers = {
  'lib/base': ['m', 'threads', 'libsodium', 'libevent_core', 'libcrypto', 'libutf8proc', 'libseccomp'],
  'lib/wire': ['lib/base'],
  'policy': ['lib/wire', 'libpcre2-8', 'libidn2'],
  'lib/ledger': ['lib/wire'],
  'certs': ['lib/wire'],
  'lib/process': ['lib/wire'],
  'lib/net': ['certs', 'libmicrohttpd', 'gnutls', 'libcurl', 'libssl', 'zlib'],
  'lib/store': ['policy', 'lib/ledger', 'lib/net', 'libpq'],
  'proxy': ['lib/store', 'expat'],
  'sandbox/shell': ['lib/process'],
  'sandbox/probe': ['lib/wire'],
  'sandbox/browser': ['sandbox/shell'],
  'sandbox/egress': ['lib/net', 'llhttp'],
  'sandbox/archive': ['lib/process', 'libarchive'],
  'sandbox/link': ['lib/process', 'libmnl', 'libnftables', 'threads'],
  'sandbox/readiness': ['sandbox/shell'],
  'sandbox/supervisor': ['sandbox/readiness', 'sandbox/link', 'sandbox/archive'],
  'sandbox/worker': ['lib/net'],
  'gateway': ['proxy'],
  'runner': ['policy', 'lib/net', 'lib/process'],
  'cli': ['gateway', 'runner', 'sandbox/worker', 'sandbox/supervisor', 'sandbox/egress', 'yaml-0.1'],
}

# Each program in cmd/, and its library.
programs = {
  'capgate': 'cli',
  'capgate-archive': 'sandbox/archive',
  'capgate-egress': 'sandbox/egress',
  'capgate-gateway': 'gateway',
  'capgate-runner': 'runner',
  'capgate-runner-minimal': 'runner',
  'capgate-supervisor': 'sandbox/supervisor',
  'capgate-worker': 'sandbox/worker',
}

# These run inside a sandbox, whose root may have no libraries. They are static, so never sanitized.
static_programs = {
  'capgate-probe': ['sandbox/probe', 'lib/wire', 'lib/base'],
  'capgate-shell': ['sandbox/browser', 'sandbox/shell', 'lib/process', 'lib/wire', 'lib/base'],
}

subdir('generated')
root = include_directories('.')
libraries = outside
archives = {}
sources_of = {}

foreach folder, uses : layers
  sources = [generated.get(folder, [])]
  foreach path : tree
    if path.startswith(folder + '/') and path.endswith('.c')
      sources += files(path)
    endif
  endforeach
  used = []
  headers = []
  foreach name : uses
    used += libraries[name]
    headers += libraries[name].partial_dependency(compile_args: true, includes: true)
  endforeach
  sources_of += {folder: sources}
  archives += {folder: []}
  if fs.is_dir(folder) and sources != [[]]
    archives += {
      folder: static_library(
        folder.underscorify(),
        sources,
        c_args: sanitize,
        dependencies: headers,
        include_directories: root,
        build_by_default: false,
      ),
    }
  endif
  libraries += {
    folder: declare_dependency(
      link_with: archives[folder],
      dependencies: used,
      include_directories: root,
    ),
  }
endforeach

if get_option('fuzz')
  subdir('tests/fuzz')
  subdir_done()
endif
subdir('cmd')
subdir('deploy')
if get_option('tests')
  subdir('tests')
  subdir('tests/bench')
endif

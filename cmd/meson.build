built = []
by_name = {}

foreach name, folder : programs
  if fs.exists(name + '.c')
    built += executable(
      name,
      name + '.c',
      c_args: sanitize,
      link_args: get_option('sanitize') ? test_link_args : [],
      dependencies: libraries[folder],
      install: true,
    )
    by_name += {name: built[-1]}
  endif
endforeach

unsanitized = {}
foreach name, folders : static_programs
  linked = []
  foreach folder : folders
    if not get_option('sanitize') or sources_of[folder] == [[]]
      linked += archives[folder]
      continue
    elif folder not in unsanitized
      unsanitized += {
        folder: static_library(
          'plain_' + folder.underscorify(),
          sources_of[folder],
          include_directories: root,
          build_by_default: false,
        ),
      }
    endif
    linked += unsanitized[folder]
  endforeach
  if fs.exists(name + '.c')
    built += executable(
      name,
      name + '.c',
      include_directories: root,
      link_with: linked,
      link_args: ['-static-pie', '-lseccomp', '-levent_core', '-lsodium', '-lcrypto', '-lutf8proc', '-lm'],
      pie: true,
      install: true,
    )
  endif
endforeach

alias_target('programs', built)

# Man pages and completion come from the programs themselves. The target `programs` leaves them out.
pages = ['capgate.1']
foreach path : tree
  if path.startswith('cli/commands/')
    pages += 'capgate-@0@.1'.format(fs.stem(path).replace('_', '-'))
  endif
endforeach
documents = []
documents += custom_target(
  'man',
  output: pages,
  command: [by_name['capgate'], 'man', '@OUTDIR@'],
  install: true,
  install_dir: get_option('mandir') / 'man1',
)

foreach name, summary : {
  'capgate-gateway': 'decide, record and carry out the ops of agents',
  'capgate-runner': 'the side of capgate that an agent talks to',
  'capgate-supervisor': 'start, limit and attest sandboxes',
  'capgate-worker': 'bring granted ops from the gateways to a supervisor',
}
  documents += custom_target(
    output: name + '.8',
    command: [find_program('../scripts/man-page'), by_name[name], summary],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man8',
  )
endforeach

foreach shell, place : {
  'bash': ['bash-completion/completions', 'capgate.bash'],
  'fish': ['fish/vendor_completions.d', 'capgate.fish'],
  'zsh': ['zsh/vendor-completions', '_capgate'],
}
  documents += custom_target(
    output: place[1],
    command: [by_name['capgate'], 'completion', shell],
    capture: true,
    install: true,
    install_dir: get_option('datadir') / place[0],
  )
endforeach

install_man('capgate-shell.8')
install_subdir('../schemas', install_dir: get_option('datadir') / 'capgate')
